"""The model behind a labelling server, and its replacement by a better one."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from macn.errors import OutputError
from macn.files import write_json
from macn.inference import SlideInferer
from macn.networks import load_model, save_model
from macn.networks.weights import keep_for_descendants
from macn.scoring.cases import score_prefix
from macn.workflows.models import open_model
from macn.workflows.training import train

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


def _before_and_after(check: Mapping[str, Any], score: str) -> dict[str, float | None]:
    return {when: check[when].get(score) for when in ("before", "after")}


class ServedModel:
    """The given model, or the latest of its fine-tuned descendants that passed training's check against its parent.

    Each training has a numbered folder in `folder`, with its verdict in `outcome.json`. None is ever removed.
    """

    def __init__(self, name: str, folder: Path) -> None:
        self.folder, self.first = folder, open_model(name)
        self._loaded: tuple[Path | None, SlideInferer] | None = None

    def inferer(self) -> SlideInferer:
        path = self.path()
        if self._loaded is None or self._loaded[0] != path:
            self._loaded = path, SlideInferer(load_model(path) if path else self.first)
            log.info("Serving %s.", path or "the given model")
        return self._loaded[1]

    def last_training(self) -> dict[str, Any]:
        return next(reversed(self._outcomes().values()), {})

    def fine_tune(self, manifest: Path | Sequence[Mapping[str, Any]], **settings: Any) -> dict[str, Any]:
        old = self.inferer().model
        out = self.folder / f"{1 + max((int(path.name) for path in self.folder.glob('[0-9]*')), default=0):04}"
        # The given model may be in a registry, or be replaced while the server runs.
        start = self.path() or self.folder / f"given-{str(old.sha256)[:12]}.pt"
        if not start.exists():
            save_model(old, start)
            for weights in old.frozen_weights:
                keep_for_descendants(weights)
        new = load_model(train(manifest, out, "fast", start, run_name=f"Fine-tuning {out.name}", **settings))
        check = new.provenance["fine_tuning"]
        outcome = {
            "format_version": FORMAT_VERSION,
            "given_model_sha256": self.first.sha256,
            "validation_ducts": check["after"]["object_labelled"],
            "iou_before": check["before"].get("pixel_iou", 0),
            "iou_after": check["after"].get("pixel_iou", 0),
            "counts_f1_before": check["before"]["counts_f1"],
            "counts_f1_after": check["after"]["counts_f1"],
            "classes": {name: _before_and_after(check, f"{score_prefix(name)}_f1") for name in new.all_rules},
            "objection": check["objection"],
            "served": check["improved"],
        }
        write_json(out / "outcome.json", outcome)
        log.info(
            "The new model is better." if outcome["served"] else "The old model stays. Label more, and train again."
        )
        return outcome

    def path(self) -> Path | None:
        """Of the latest descendant that passed, if any has."""
        return max(
            (folder / "model.pt" for folder, outcome in self._outcomes().items() if outcome["served"]), default=None
        )

    def _outcomes(self) -> dict[Path, dict[str, Any]]:
        outcomes = {}
        for file in sorted(self.folder.glob("*/outcome.json")):
            try:
                outcomes[file.parent] = json.loads(file.read_bytes())
            except ValueError:
                log.warning("%s: is damaged, so the model beside it is not used.", file)
        if any(outcome["format_version"] > FORMAT_VERSION for outcome in outcomes.values()):
            raise OutputError(f"{self.folder}: written by a newer MACN. Upgrade MACN.")
        return {path: item for path, item in outcomes.items() if item["given_model_sha256"] == self.first.sha256}
