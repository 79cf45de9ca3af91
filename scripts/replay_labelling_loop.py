"""One round of the labelling loop over HTTP: python -m scripts.replay_labelling_loop TRAIN.csv TEST.csv MODEL WORK

The labels of TRAIN.csv are submitted as QuPath would submit them. Both models are then scored on TEST.csv.
"""

import sys
from pathlib import Path

import macn
from macn.annotations import DUCT
from macn.manifests import load_manifest
from macn.scoring.models import describe_counts
from tests.servers import running
from tests.serving.qupath import QuPath


def main(train: Path, test: Path, model: Path, work: Path) -> None:
    labelled = load_manifest(train, [DUCT])
    with running("serve", labelled[0].slide.path.parent, "--model", model, "--work", work, "--port", 0) as (address, _):
        qupath = QuPath(address)
        for item in labelled:
            qupath.submit(item.slide.path.stem, item.annotations.shapes)
        print(qupath.train())
    for name, path in (("before", model), ("after", max(work.glob("models/*/model.pt")))):
        print(f"{name}: {describe_counts(macn.evaluate(test, path))}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:5]))
