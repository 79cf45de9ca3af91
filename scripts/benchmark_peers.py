"""Time MACN beside TIAToolbox and MONAI's PatchInferer: whole processes, in turn, on one slide.

    python -m venv peers && peers/bin/pip install tiatoolbox==2.1.3 && peers/bin/pip install .
    python -m scripts.benchmark_peers SLIDE --peers peers/bin/python --model starter

MACN runs each `--model` from slide to report. The peers run `--peer-model`, or else the paper's network with random
weights. They read all their patches but run the network on a share, and the time that the rest would take is added.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from macn.annotations import DUCT
from macn.inference.runtimes import choose_runtime
from macn.networks import MACN as PaperNetwork
from macn.networks import Model, save_model
from macn.networks.precision import has_bf16
from macn.slides import Slide, open_slide
from macn.workflows.models import open_for_inference
from scripts.timing import MACN, Timing, print_row, timed

PEERS = ("TIAToolbox", "PatchInferer")


def time_macn(slide: Slide, model: str) -> Timing:
    """A model is compiled once, at its first use, and that is left out."""
    for stage in open_for_inference(model).stages:
        choose_runtime(stage, "cpu", True, "auto")
    with tempfile.TemporaryDirectory() as out:
        return timed(*MACN, "segment", slide.path, "--model", model, "--out", out, "--set", "device=cpu")


def time_peer(python: str, peer: str, precision: str, slide: Slide, model: Path, share: float) -> Timing:
    with tempfile.TemporaryDirectory() as scratch:
        link, out = Path(scratch, "slide.svs"), Path(scratch, "out")
        link.symlink_to(slide.path.resolve())  # Under another suffix TIAToolbox doesn't read the scale.
        script = Path(__file__).with_name("benchmark_run_peer.py")
        timing = timed(python, script, peer, precision, link, model, out, share, slide.mpp)
        network = json.loads((out / "network.json").read_text())
    seconds_spared = network["seconds"] * (network["patches"] / network["run"] - 1)
    return Timing(timing.seconds + seconds_spared, timing.peak_gb)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--peers", required=True, help="the Python that has the peers")
    parser.add_argument("--peer", action="append", choices=PEERS, help="by default both")
    parser.add_argument("--model", action="append", required=True, help="for MACN; may be repeated")
    parser.add_argument("--peer-model", type=Path)
    parser.add_argument("--share", type=float, default=0.0125)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()

    slide, timings = open_slide(given.slide), defaultdict(list)
    peers = [(peer, precision) for peer in given.peer or PEERS for precision in ["fp32", "bf16"][: 1 + has_bf16("cpu")]]
    with tempfile.TemporaryDirectory() as scratch:
        peer_model = given.peer_model or Path(scratch, "paper.pt")
        if not given.peer_model:
            save_model(Model(PaperNetwork(pretrained=False), [DUCT], 0.25, 256, 256, 32), peer_model)
        for _ in range(given.rounds):
            for model in given.model:
                timings["MACN", model].append(time_macn(slide, model))
            for peer, precision in peers:
                timings[peer, precision].append(time_peer(given.peers, peer, precision, slide, peer_model, given.share))

    seconds = {key: median(timing.seconds for timing in each) for key, each in timings.items()}
    faster_peer = min(seconds[peer] for peer in peers)
    print_row("Tool", "Model or precision", "Seconds", "Peak GB", "Times as quick as the faster peer")
    for key, each in timings.items():
        print_row(*key, seconds[key], max(timing.peak_gb for timing in each), faster_peer / seconds[key])


if __name__ == "__main__":
    main()
