"""The whole job on synthetic biopsies: draw, train, evaluate, segment."""

import logging
from pathlib import Path
from typing import Any

from macn.errors import OutputError
from macn.files import write_csv
from macn.phantom import BiopsyPlan, write_biopsy
from macn.workflows.evaluation import evaluate
from macn.workflows.segmentation import segment
from macn.workflows.training import train

log = logging.getLogger(__name__)

_SPLITS = ("train", "train", "train", "val", "test")
_TRAINING = {
    "steps_per_epoch": 400,
    "pairs_per_slide": 300,
    "tract_pairs_per_slide": 160,
    "validation_mm2": 1.0,
    "experiment": "MACN demo",
}


def demo(out: str | Path = "demo", **settings: Any) -> tuple[dict[str, Any], Path]:
    """Return the scores on a synthetic test biopsy and its result folder. `settings` go to training."""
    out = Path(out)
    slides, manifest = out / "synthetic-slides", out / "synthetic-slides" / "manifest.csv"
    if not slides.exists() and out.exists() and any(out.iterdir()):
        raise OutputError(f"{out}: is not empty, and holds no earlier demo. Choose another folder with --out.")
    rows = [
        {"slide": f"synthetic-{seed}.tiff", "annotations": f"synthetic-{seed}.geojson", "split": split}
        for seed, split in enumerate(_SPLITS)
    ]
    if not manifest.exists():
        log.info("Drawing %d synthetic biopsies. None of this is real tissue.", len(rows))
        for seed in range(len(rows)):
            plan = BiopsyPlan(collagen="green" if seed == 1 else "blue", bridges=seed % 3, ductless_tracts=1)
            write_biopsy(slides, f"synthetic-{seed}", seed, plan)
        write_csv(manifest, list(rows[0]), rows)
    model = train(manifest, out / "model", "fast", **{**_TRAINING, **settings})
    scores = evaluate(manifest, model)
    return scores, segment(slides / rows[-1]["slide"], model, out / "results")[0]
