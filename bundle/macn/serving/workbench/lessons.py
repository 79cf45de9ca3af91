"""Running `macn learn` beside the server."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def _is_for_the_page(line: str) -> bool:
    """The lines that tell how far the work has come."""
    return (
        line.endswith("%") or line.startswith(("Learning from", "Before fine-tuning", "Redoing")) or ": slide " in line
    )


class Lessons:
    """One at a time, in a process of its own, so that the pages stay quick."""

    def __init__(self, out: Path, model: str | None, settings: Sequence[str]) -> None:
        self.command = [sys.executable, "-m", "macn", "learn", str(out), "--json", "--end-with-parent"]
        self.command += [f"--set={setting}" for setting in settings] + ([f"--model={model}"] if model else [])
        self._process: subprocess.Popen[str] | None = None
        self._status: dict[str, Any] = {"state": "idle"}
        self._started, self._lock = 0.0, threading.Lock()

    @property
    def status(self) -> dict[str, Any]:
        """`state` is `idle`; `running`, with its last `line`; `done`, with an `outcome`; or `failed`, with why."""
        return {**self._status, "seconds": round(time.monotonic() - self._started)}

    def start(self) -> None:
        with self._lock:
            if self._status["state"] == "running":
                return
            self._process = subprocess.Popen(
                self.command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, errors="replace"
            )
            self._status, self._started = {"state": "running", "line": "Starting."}, time.monotonic()
            threading.Thread(target=self._follow, args=[self._process], daemon=True).start()

    def stop(self) -> None:
        if self._process:
            self._process.terminate()

    def _follow(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout and process.stderr
        lines = []
        for line in filter(None, map(str.strip, process.stderr)):
            lines.append(line)
            if _is_for_the_page(line):
                self._status = {"state": "running", "line": line}
        answer = process.stdout.read()
        if process.wait() == 0:
            self._status = {"state": "done", "outcome": json.loads(answer)}
        else:
            first = next((number for number, line in enumerate(lines) if line.startswith("Error: ")), -1)
            self._status = {"state": "failed", "line": " ".join(lines[first:]).removeprefix("Error: ")}
