"""Time the workbench in a real browser: python -m scripts.benchmark_workbench RESULT_FOLDER

The worklist gets 500 copies of that result. In one of them, the objects are replaced by 3,000 others.
"""

import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from shapely import Point

from macn.analysis.ducts import measure_duct
from macn.analysis.findings import Findings
from macn.annotations import DUCT, TRACT, Shape
from macn.results import ResultFolder, load_findings
from macn.results.stored import save_findings
from macn.workflows.review import Review
from tests.servers import running
from tests.serving.bench import Bench, chromium

CASES, TRACTS, DUCTS_A_TRACT, KEYS = 500, 500, 5, 20
TRACT_RADIUS_UM, DUCT_RADIUS_UM = 45, 6


def crowded(findings: Findings) -> Findings:
    """The findings with tracts on a grid over the tissue, each with a ring of ducts."""
    tissue = shapely.union_all([piece.outline for piece in findings.pieces])
    left, top, right, bottom = tissue.bounds
    radius = TRACT_RADIUS_UM / findings.mpp
    grid = [Point(x, y) for y in np.arange(top, bottom, 2.1 * radius) for x in np.arange(left, right, 2.1 * radius)]
    middles = [point for point in grid if tissue.contains(point)][:TRACTS]
    assert len(middles) == TRACTS, "Give the result of a slide with 6 mm² of tissue or more."
    shapes = []
    for number, middle in enumerate(middles):
        shapes.append(Shape(TRACT, middle.buffer(radius), {"confidence": 0.9, "cut": 0}, f"T{number + 1}"))
        for index in range(DUCTS_A_TRACT):
            place = middle.buffer(radius / 2).exterior.interpolate(index / DUCTS_A_TRACT, normalized=True)
            name = f"D{number * DUCTS_A_TRACT + index + 1}"
            shapes.append(Shape(DUCT, place.buffer(DUCT_RADIUS_UM / findings.mpp), {"confidence": 0.9}, name))
    return replace(findings, shapes=[measure_duct(shape, findings.mpp) for shape in shapes])


def report(what: str, action: Callable[[], object], times: int) -> None:
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
    print(f"{what}: median {statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s")


def main(result: Path, out: Path) -> None:
    for number in range(CASES):
        shutil.copytree(result, out / f"case-{number}", ignore=shutil.ignore_patterns("mask.tiff", "report.html"))
    folder = ResultFolder(out / "case-0")
    findings, provenance = load_findings(folder)
    save_findings(folder, crowded(findings), provenance)
    Review(folder).publish()
    with running("review", out, "--no-browser") as (address, _), chromium() as browser:
        page = browser.new_page(viewport={"width": 1920, "height": 1000})
        bench = Bench(page)

        def open_worklist() -> None:
            page.goto(address)
            page.locator("#worklist tbody tr").nth(CASES - 1).wait_for()

        report(f"Opening a worklist of {CASES} cases", open_worklist, 5)
        report(f"Opening a case of {TRACTS * (1 + DUCTS_A_TRACT)} objects", lambda: bench.open(address, "case-0"), 1)
        bench.press("Space")

        def confirm() -> None:
            before = bench.current
            page.keyboard.press("Space")
            page.wait_for_function("name => document.querySelector('#case').dataset.current !== name", arg=before)

        report("From a key to the next tract", confirm, KEYS)
        bench.settle()
        report("From a key until it is saved and drawn", lambda: bench.press("Space"), KEYS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
