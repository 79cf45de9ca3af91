"""Which model a training hands over: its best epoch, or the model that it started from."""

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import torch

import macn
from macn import distributed
from macn.classes import ClassRule
from macn.data import Split
from macn.engine.validation import PooledScores
from macn.inference import SlideInferer
from macn.networks import Model
from macn.scoring.cases import flat_scores
from macn.scoring.choosing import Standing
from macn.scoring.models import describe_counts, pooled_result, score_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Validated:
    """A model's scores after `epoch` epochs. Epoch 0 is the model that is fine-tuned."""

    epoch: int
    steps: int
    standing: Standing = field(default_factory=lambda: Standing([0.0, 0.0], {}))
    scores: dict[str, float] = field(default_factory=dict)
    rules: dict[str, ClassRule] = field(default_factory=dict)

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Validated:
        rules = {name: ClassRule(**rule) for name, rule in plain["rules"].items()}
        return cls(plain["epoch"], plain["steps"], Standing(**plain["standing"]), plain["scores"], rules)


class BestModel:
    """Keeps track of the best epoch. A fine-tuned one counts only if it passes the check against its parent."""

    def __init__(
        self,
        scores: PooledScores,
        split: Split,
        parent: Model | None,
        device: torch.device | str,
        mixed_precision: bool,
    ) -> None:
        self.scores, self.validation, self.parent = scores, split.validation, parent
        self.device, self.mixed_precision = device, mixed_precision
        self.start: Validated | None = None
        self.best: Validated | None = None
        self.latest: Validated | None = None

    @property
    def keeps_parent(self) -> bool:
        return self.best is not None and self.best.epoch == 0

    def score_parent(self) -> None:
        if self.parent is None or not self.validation:
            return
        # On torch, as the epochs are, so that no difference comes from the runtime.
        inferer = SlideInferer(self.parent, self.device, self.mixed_precision, runtime="torch")
        scores = distributed.gather(score_model(inferer, distributed.my_share(self.validation)))
        result = pooled_result(scores, self.parent)
        self.start = self.best = Validated(0, 0, Standing.of(result), flat_scores(result))
        log.info("Before fine-tuning: %s.", describe_counts(result))

    def consider(self, epoch: int, steps: int) -> None:
        """Take the epoch that has just ended, if it is the best so far."""
        result = self.scores.result
        if not self.validation:
            self.best = Validated(epoch, steps, rules=self.scores.rules)
        elif result:
            self.latest = Validated(epoch, steps, Standing.of(result), flat_scores(result), self.scores.rules)
            if self._objection() is None and (
                self.best is None or self.latest.standing.rank >= self.best.standing.rank
            ):
                self.best = self.latest

    def model(self, settings: Mapping[str, Any]) -> Model:
        """The model to save. Its weights are the best epoch's only at the end of that epoch."""
        assert self.best is not None
        record: dict[str, Any] = {"epoch": self.best.epoch, "steps": self.best.steps, "validation": self.best.scores}
        if self.start and self.latest:
            after = self.latest if self.keeps_parent else self.best
            verdict = {"improved": not self.keeps_parent, "objection": self._objection() if self.keeps_parent else None}
            record["fine_tuning"] = {**verdict, "before": self.start.scores, "after": after.scores}
        # Through JSON, as pickle's bytes depend on which equal strings are one object, and that changes on resuming.
        record = json.loads(json.dumps(record))
        if self.keeps_parent and self.parent:
            inherited = {key: value for key, value in self.parent.provenance.items() if key != "fine_tuning"}
            return replace(self.parent, provenance={**inherited, **record})
        model = self.scores.model.with_rules(self.best.rules)
        provenance = {**model.provenance, "macn_version": macn.__version__, "settings": settings, **record}
        return replace(model, provenance=provenance)

    def state_dict(self) -> dict[str, Any]:
        return {key: value and asdict(value) for key in ("start", "best", "latest") for value in [getattr(self, key)]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for key, plain in state.items():
            setattr(self, key, plain and Validated.from_plain(plain))

    def _objection(self) -> str | None:
        return self.latest.standing.why_not_replace(self.start.standing) if self.start and self.latest else None
