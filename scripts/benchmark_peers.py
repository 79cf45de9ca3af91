"""Time MACN beside TIAToolbox and MONAI's PatchInferer: whole processes, in turn, on one slide.

    python -m venv peers && peers/bin/pip install tiatoolbox==2.1.3 monai cucim-cu13
    python scripts/benchmark_peers.py SLIDE --peers peers/bin/python --compact FILE --first-stage FILE
    python scripts/benchmark_peers.py CROP --peers peers/bin/python --compact FILE --agreement

All run the paper's network with the same random weights. Each runs it on a part of its patches, and the time that the
rest would take is added. A peer's time without loading and running the network is its pipeline's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from benchmark_free import FreeNetwork

from macn.analysis.appearance import describe_tissue
from macn.annotations import DUCT, read_annotations
from macn.geometry import grid, rasterize
from macn.inference.quantization import quantize
from macn.inference.runtimes import choose_runtime
from macn.networks import MACN, Model, Shortcuts, load_model, save_model
from macn.networks.precision import has_bf16
from macn.slides import Slide, find_tissue, open_slide, read_pair
from macn.workflows.models import open_model

HERE, CPU, PEERS = Path(__file__).resolve().parent, torch.device("cpu"), ("TIAToolbox", "PatchInferer")
# A small process starts the command, because a child's peak memory counts its parent's too.
STARTER = (
    "import os, subprocess, sys; _, code, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=2).pid, 0); "
    "print(code, used.ru_maxrss)"
)


def paper_model(slide: Slide, first_stage: Model | None, shortcuts: list[str]) -> Model:
    """Biased to find nothing, and familiar with the slide, as a lab's model is with its own."""
    torch.manual_seed(0)
    model, tissue, int8 = Model(MACN(pretrained=False), [DUCT], 0.25, 256, 256, 32), find_tissue(slide), None
    model.network.classify.bias.data[0] = 20
    if "int8" in shortcuts:
        point = tissue.point_on_surface()
        int8 = quantize(model, [read_pair(slide, point.x, point.y, 256, 256, 0.25).transpose(2, 0, 1)])
    taken, familiar = Shortcuts(1024 if "tiles" in shortcuts else None, int8), describe_tissue([(slide, tissue)], 300)
    first_stage = first_stage and replace(first_stage, appearance=familiar)
    return replace(model, first_stage=first_stage, appearance=familiar, shortcuts=taken)


def run(command: list) -> tuple[float, float]:
    """Seconds, and peak GB."""
    began, environment = time.perf_counter(), os.environ | {"PYTHONPATH": str(HERE.parent / "bundle")}
    done = subprocess.run([sys.executable, "-c", STARTER, *map(str, command)], env=environment, capture_output=True)
    code, kilobytes = map(int, done.stdout.split())
    if code:
        sys.exit(done.stderr.decode()[-3000:])
    return time.perf_counter() - began, kilobytes / 1e6


class Bench:
    def __init__(self, given: argparse.Namespace, scratch: str) -> None:
        self.given, self.scratch, self.slide = given, Path(scratch), open_slide(given.slide)
        self.link = self.scratch / "slide.svs"  # Under another suffix TIAToolbox doesn't read the scale.
        self.link.symlink_to(self.slide.path.resolve())

    def add(self, name: str, model: Model) -> None:
        """A model is traced once, at its first use, and that is left out."""
        save_model(model, self.scratch / name)
        for stage in load_model(self.scratch / name).stages:
            choose_runtime(stage, CPU, True, "auto")

    def ours(self, name: str) -> tuple[float, float, Path]:
        out = Path(tempfile.mkdtemp(dir=self.scratch))
        options = ["--model", self.scratch / name, "--out", out]
        seconds, gb = run([sys.executable, HERE / "benchmark_free.py", "segment", self.link, *options])
        return seconds + sum(float(path.read_text()) for path in out.glob("spared.txt")), gb, out / "slide"

    def peer(self, peer: str, precision: str, name: str, share: float) -> dict[str, Any]:
        out = Path(tempfile.mkdtemp(dir=self.scratch), "out")
        arguments = [peer, precision, self.link, self.scratch / name, out, share, self.slide.mpp]
        seconds, gb = run([self.given.peers, HERE / "benchmark_run_peer.py", *arguments])
        counted = json.loads((out / "network.json").read_text())
        print(peer, precision, f"{seconds:.1f} s", counted, file=sys.stderr, flush=True)
        pipeline = seconds - counted["seconds"] - counted["agreement_seconds"] - counted["load_seconds"]
        whole = pipeline + counted["load_seconds"] + counted["seconds"] * counted["patches"] / counted["run"]
        return {"pipeline": pipeline, "whole": whole, "gb": gb, "mask": out / "mask.npy"}


def agreement(bench: Bench) -> None:
    ducts = read_annotations(bench.ours("compact")[2] / "ducts.geojson").of(DUCT)
    for peer in PEERS:
        mask = np.load(bench.peer(peer, "fp32", "compact", 1)["mask"])
        drawn = rasterize(ducts, grid(0, 0, bench.slide.width / mask.shape[1]), *mask.shape[::-1])
        print(f"IoU of MACN's mask and {peer}'s: {(drawn & mask).sum() / (drawn | mask).sum():.2f}")


def speed(bench: Bench) -> None:
    given, rows = bench.given, defaultdict(list)
    bench.add("free", Model(FreeNetwork(), [DUCT], 0.25, 256, 256, 32, shortcuts=Shortcuts(1024)))
    first_stage = given.first_stage and open_model(given.first_stage).first_stage
    bench.add("paper", paper_model(bench.slide, first_stage, given.shortcuts))
    precisions = ["fp32", "bf16"] if has_bf16(CPU) else ["fp32"]
    for _ in range(given.rounds):
        for name in ("free", "compact", "paper"):
            rows["MACN", name].append(timing := bench.ours(name)[:2])
            print("MACN", name, timing, file=sys.stderr, flush=True)
        for peer, precision in ((peer, precision) for peer in PEERS for precision in precisions):
            timed = bench.peer(peer, precision, "paper", given.share)
            rows[peer, "free"].append((timed["pipeline"], timed["gb"]))
            rows[f"{peer} {precision}", "paper"].append((timed["whole"], timed["gb"]))
    seconds = {key: median(seconds for seconds, _ in timings) for key, timings in rows.items()}
    print("| Tool | Network | Seconds | Peak GB | Times MACN's | Times the compact model's |\n" + "|---" * 6 + "|")
    for (tool, network), taken in seconds.items():
        ratios = " | ".join(f"{taken / seconds['MACN', name]:.1f}" for name in (network, "compact"))
        print(f"| {tool} | {network} | {taken:.1f} | {max(gb for _, gb in rows[tool, network]):.2f} | {ratios} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--peers", required=True, help="the Python that has the peers")
    parser.add_argument("--compact", required=True, help="a trained compact model")
    parser.add_argument("--first-stage", help="a model whose first stage looks before the paper's network")
    parser.add_argument("--shortcuts", nargs="*", default=[], choices=["tiles", "int8"], help="its other shortcuts")
    parser.add_argument("--share", type=float, default=0.0125)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--agreement", action="store_true", help="compare the masks of the compact model instead")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(given, scratch)
        bench.add("compact", open_model(given.compact))
        (agreement if given.agreement else speed)(bench)


if __name__ == "__main__":
    main()
