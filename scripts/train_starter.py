"""Train the starter model: python scripts/train_starter.py LIVER_FOLDER RESECTIONS_MODEL OUT

LIVER_FOLDER holds the three slides of docs/starter-model.md with their labels. The result is OUT/model.pt.
"""

import logging
import sys
from dataclasses import replace
from pathlib import Path

import macn
from macn.data import Split, load_cases
from macn.engine.shortcuts import check_shortcuts
from macn.networks import load_model, save_model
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
        "epochs": 4,
        "steps_per_epoch": 300,
        "learning_rate": 0.002,
        "validation_share": 0.0,
        "shortcuts": [],
        "train#dataset#sampler#balance": 0.7,
        "model#provenance#notices": [NOTICE],
    }
    model = load_model(path := macn.train(rows, out, "fast", initial_model, **settings))
    # Nothing is held out, so the real training slides stand in for validation data.
    real = load_cases(rows[:3], model.classes, ["train"])
    save_model(replace(model, shortcuts=check_shortcuts(model, ["tiles"], Split(real, real, ""))), path)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("macn").setLevel(logging.INFO)
    main(*map(Path, sys.argv[1:4]))
