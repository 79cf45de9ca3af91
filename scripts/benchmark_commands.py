"""Time each command on one input: python -m scripts.benchmark_commands MANIFEST [MODEL]

The manifest lists labelled slides: a crop, a biopsy, a resection or a whole cohort.
"""

import sys
import tempfile
from pathlib import Path

from scripts.timing import MACN, print_row, timed


def main(manifest: str, model: str = "starter") -> None:
    def row(title: str, *arguments: object) -> None:
        timing = timed(*MACN, *arguments)
        print_row(title, timing.seconds, timing.peak_gb)

    print_row("Command", "Seconds", "Peak GB")
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results")
        row("inspect", "inspect", manifest)
        row("report", "report", manifest, "--out", Path(scratch, "reports"))
        row("segment", "segment", manifest, "--model", model, "--out", results)
        row("segment again", "segment", manifest, "--model", model, "--out", results)
        row("evaluate --results", "evaluate", manifest, "--model", model, "--results", results)
        first = min(results.glob("*/summary.json")).parent
        row("sections", "sections", first)
        row("corrections", "corrections", first)


if __name__ == "__main__":
    main(*sys.argv[1:])
