"""Time runs that share a machine: python -m scripts.benchmark_sharing SLIDE MANIFEST [MODEL]

Each figure is the median of three rounds of whole processes. MANIFEST is for a short training of the `cnn` preset.
"""

import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from macn.networks.precision import has_bf16
from scripts.timing import MACN, print_row, timed, timed_at_once

ROUNDS = 3
RUNTIMES = {
    "ONNX Runtime": ["--set=runtime=onnx"],
    "torch, float32": ["--set=runtime=torch", "--set=mixed_precision=false"],
    **({"torch, bfloat16": ["--set=runtime=torch"]} if has_bf16("cpu") else {}),
}
SHORT_TRAINING = ["epochs=1", "steps_per_epoch=10", "validation_share=0.0", "pretrained=false", "shortcuts=[]"]

Command = Callable[[Path], Sequence[object]]
"""Gives the command line that writes to an output folder."""


def seconds_until_all_end(*commands: Command) -> float:
    rounds = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as scratch:
            lines = [command(Path(scratch, str(number))) for number, command in enumerate(commands)]
            rounds.append(max(timing.seconds for timing in timed_at_once(lines)))
    return median(rounds)


def main(slide: str, manifest: str, model: str = "starter") -> None:
    def segment(out: Path, settings: Sequence[str] = ()) -> list[object]:
        return [*MACN, "segment", slide, "--model", model, "--out", out, *settings]

    def train(out: Path) -> list[object]:
        return [*MACN, "train", manifest, "--preset=cnn", "--out", out, *(f"--set={each}" for each in SHORT_TRAINING)]

    with tempfile.TemporaryDirectory() as out:
        timed(*segment(Path(out)))
        again = median(timed(*segment(Path(out))).seconds for _ in range(ROUNDS))
    monai = median(timed(sys.executable, "-c", "import monai").seconds for _ in range(ROUNDS))
    print_row("A run with nothing to do, and `import monai`", again, monai, again / monai)

    for name, settings in RUNTIMES.items():
        command = partial(segment, settings=settings)
        one, three = seconds_until_all_end(command), seconds_until_all_end(command, command, command)
        print_row(f"Three segmentations at once, and one: {name}", three, one, three / one)

    in_turn = seconds_until_all_end(train) + seconds_until_all_end(segment)
    at_once = seconds_until_all_end(train, segment)
    print_row("A training beside a segmentation, and one after the other", at_once, in_turn, at_once / in_turn)


if __name__ == "__main__":
    main(*sys.argv[1:])
