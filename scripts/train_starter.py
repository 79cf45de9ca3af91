"""Train the starter model: python scripts/train_starter.py LIVER_FOLDER RESECTIONS_MODEL OUT

LIVER_FOLDER holds the three slides of docs/starter-model.md with their labels. The result is OUT/model.pt.
"""

import logging
import sys
from pathlib import Path

import macn
from macn.phantom import BiopsyPlan, write_biopsy

NOTICE = (
    "This is the starter model, for pre-annotation and fine-tuning only. It was trained on three model-labelled "
    "H&E slides and on synthetic tissue; its accuracy on Masson slides is unmeasured."
)


def main(liver: Path, initial_model: Path, out: Path) -> None:
    rows = [
        {"image": liver / f"{name}.tiff", "label": liver / f"{name}.geojson", "patient": name, "mpp": mpp}
        for name, mpp in (("hemangioma", 0.5), ("sarcoma", 0.5), ("transplant", None))
    ]
    for seed in range(100, 105):
        collagen = "green" if seed % 3 == 0 else "blue"
        plan = BiopsyPlan(length_mm=2, tracts=3, central_veins=1, bridges=seed % 2, collagen=collagen)
        slide, labels = write_biopsy(out / "synthetic", str(seed), seed, plan)
        rows.append({"image": slide, "label": labels, "patient": "synthetic"})
    settings = {
        "epochs": 7,
        "steps_per_epoch": 300,
        "learning_rate": 0.002,
        "validation_share": 0.0,
        "train#dataset#sampler#balance": 0.7,
        "model#provenance#notices": [NOTICE],
    }
    macn.train(rows, out, ["fast", "two_colours"], initial_model, **settings)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("macn").setLevel(logging.INFO)
    main(*map(Path, sys.argv[1:4]))
