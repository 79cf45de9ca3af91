"""Time MACN beside TIAToolbox and MONAI's PatchInferer: whole processes, in turn, on one slide with the same weights.

python -m venv peers && peers/bin/pip install tiatoolbox==2.1.3 monai cucim-cu13
python scripts/benchmark_peers.py SLIDE --peers peers/bin/python --model FILE
python scripts/benchmark_peers.py SLIDE --peers peers/bin/python --network paper --model COMPACT --share 0.03
python scripts/benchmark_peers.py SLIDE --peers peers/bin/python --network free
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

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

HERE = Path(__file__).resolve().parent


def stand_in(network: str, slide: Slide, screen: Model | None, shortcuts: list[str]) -> Model:
    """The paper's scale and patches. Weights are random, and biased to find nothing."""
    if network == "free":
        return Model(FreeNetwork(), [DUCT], 0.25, 256, 256, 32, shortcuts=Shortcuts(1024))
    torch.manual_seed(0)
    model, tissue = Model(MACN(pretrained=False), [DUCT], 0.25, 256, 256, 32), find_tissue(slide)
    model.network.classify.bias.data[0] = 20
    int8 = None
    if "int8" in shortcuts:
        point = tissue.point_on_surface()
        int8 = quantize(model, [read_pair(slide, point.x, point.y, 256, 256, 0.25).transpose(2, 0, 1)])
    taken = Shortcuts(1024 if "tiles" in shortcuts else None, screen, int8)
    return replace(model, appearance=describe_tissue([(slide, tissue)], 300), shortcuts=taken)


def run(command: list, **environment: str) -> tuple[float, float]:
    """Seconds, and peak GB. A small process starts it, because a child's peak counts its parent's memory too."""
    report = "import os, subprocess, sys; print(*(lambda _, code, used: (code, used.ru_maxrss))("
    report += "*os.wait4(subprocess.Popen(sys.argv[1:], stdout=2).pid, 0)))"
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", report, *command], env=os.environ | environment, capture_output=True)
    code, kilobytes = map(int, done.stdout.split())
    if code:
        sys.exit(done.stderr.decode()[-3000:])
    return time.perf_counter() - began, kilobytes / 1e6


def agreement(ours: Path, theirs: Path, slide: Slide) -> str:
    """IoU of the two masks."""
    mask = np.load(theirs)
    ducts = read_annotations(ours / "ducts.geojson").of(DUCT)
    drawn = rasterize(ducts, grid(0, 0, slide.width / mask.shape[1]), *mask.shape[::-1])
    return f"{(drawn & mask).sum() / (drawn | mask).sum():.2f}" if drawn.any() else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--peers", required=True, help="the Python that has the peers")
    parser.add_argument("--model", help="the weights, or with `--network paper` the screen")
    parser.add_argument("--network", choices=["paper", "free"], help="a stand-in in the place of the model")
    parser.add_argument("--share", type=float, default=1, help="peers run the network on this share of their patches")
    parser.add_argument("--shortcuts", nargs="*", default=[], choices=["tiles", "int8"], help="for the paper's network")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    slide, model = open_slide(given.slide), given.model and open_model(given.model)
    precisions = ["fp32", "bf16"] if has_bf16(torch.device("cpu")) and given.network != "free" else ["fp32"]
    timings: dict[str, list[tuple[float, float]]] = {}
    agreements = {}
    with tempfile.TemporaryDirectory() as scratch:
        weights, linked = Path(scratch, "model.pt"), Path(scratch, "slide.svs")
        save_model(stand_in(given.network, slide, model, given.shortcuts) if given.network else model, weights)
        linked.symlink_to(slide.path.resolve())  # Under another suffix TIAToolbox doesn't read the scale.
        # A model is traced once, at its first use, and that is left out.
        choose_runtime(load_model(weights), torch.device("cpu"), True, "auto")
        for number in range(given.rounds):
            out = Path(scratch, str(number))
            ours = [sys.executable, HERE / "benchmark_free.py", "segment", linked, "--model", weights, "--out", out]
            timings.setdefault("MACN", []).append(run(ours))
            for peer, precision in ((p, q) for p in ("TIAToolbox", "PatchInferer") for q in precisions):
                name, folder = f"{peer} {precision}", out / f"{peer}-{precision}"
                command = [given.peers, HERE / "benchmark_run_peer.py", peer, precision, linked, weights, folder]
                seconds, gb = run([*command, str(given.share), str(slide.mpp)], PYTHONPATH=str(HERE.parent / "bundle"))
                counted = json.loads((folder / "network.json").read_text())
                spared = counted["seconds"] * (counted["patches"] / counted["run"] - 1)
                timings.setdefault(name, []).append((seconds + spared - counted["agreement_seconds"], gb))
                print(f"{name}: {counted}", file=sys.stderr)
                if given.share == 1 and not given.network:
                    agreements[name] = agreement(out / "slide", folder / "mask.npy", slide)
    print("| | Seconds | Range | Times MACN's | Peak GB | Mask IoU with MACN |\n|---|---|---|---|---|---|")
    for name, rounds in timings.items():
        seconds = [seconds for seconds, _ in rounds]
        ratio = statistics.median(seconds) / statistics.median(seconds for seconds, _ in timings["MACN"])
        print(
            f"| {name} | {statistics.median(seconds):.1f} | {min(seconds):.1f} to {max(seconds):.1f} | {ratio:.1f} "
            f"| {max(gb for _, gb in rounds):.2f} | {agreements.get(name, '')} |"
        )


if __name__ == "__main__":
    main()
