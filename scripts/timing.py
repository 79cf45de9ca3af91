"""Timing whole processes, for the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

MACN = (sys.executable, "-m", "macn")
# A small process starts the command, because a child's peak memory counts its parent's too.
_LAUNCHER = (
    "import os, subprocess, sys; _, code, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=2).pid, 0); "
    "print(code, used.ru_maxrss)"
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gb: float


def timed(*command: object) -> Timing:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _LAUNCHER, *map(str, command)], capture_output=True)
    code, kilobytes = map(int, done.stdout.split())
    if code:
        sys.exit(done.stderr.decode()[-3000:])
    return Timing(time.perf_counter() - began, kilobytes / 1e6)


def timed_at_once(commands: Sequence[Sequence[object]]) -> list[Timing]:
    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda command: timed(*command), commands))


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
