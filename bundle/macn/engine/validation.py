"""Scoring a model on whole slides inside MONAI's SupervisedEvaluator, where a batch is at most one case."""

from collections.abc import Sequence
from typing import Any

from ignite.engine import Engine, Events
from monai.inferers import Inferer

from macn import distributed
from macn.data import Case
from macn.inference import ObjectFinder, Prediction, SlideInferer
from macn.networks import Model
from macn.scoring.cases import CaseScore
from macn.scoring.choosing import RuleSearch
from macn.scoring.models import pooled_result, score_prediction


def case_batches(cases: Sequence[Case]) -> list[list[Case]]:
    """This process's cases. One without any still runs an empty batch, because all meet to pool their counts."""
    return [[case] for case in distributed.my_share(cases)] or [[]]


def prepare_cases(batch: list[Case], *_: Any) -> tuple[list[Case], list[Case]]:
    return batch, batch


class CaseInferer(Inferer):
    """Segments the labelled part of each case, with the very tiles of a whole-slide run."""

    def __init__(self, inferer: SlideInferer) -> None:
        self.inferer = inferer

    def __call__(self, cases: Sequence[Case], network: Any = None) -> list[Prediction]:
        return [self.inferer.around(case.slide, case.region) for case in cases]


class PooledScores:
    """Pools counts over regions, slides and processes. The key metric is `counts_f1`.

    After a run, `rules` are those that did best among the given values, and `result` has their scores.
    """

    def __init__(
        self,
        model: Model,
        thresholds: Sequence[float] = (),
        confidences: Sequence[float] = (),
        tube_bonuses: Sequence[float] = (),
    ) -> None:
        self.model, self.search = model, RuleSearch(thresholds, confidences, tube_bonuses)
        self.rules = self.search.choose(model.all_rules, [])
        self.result: dict[str, Any] = {}

    def attach(self, evaluator: Engine, name: str) -> None:
        evaluator.add_event_handler(Events.EPOCH_STARTED, self._start)
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._collect)
        evaluator.add_event_handler(Events.EPOCH_COMPLETED, self._finish, name)

    def _start(self) -> None:
        for stage in self.model.stages:
            distributed.copy_from_first(stage.network)
        self._waiting: list[tuple[Case, Prediction]] = []
        self._scores: list[CaseScore] = []

    def _collect(self, evaluator: Any) -> None:
        self._waiting += zip(evaluator.state.batch, evaluator.state.output["pred"], strict=True)
        # Only a search has to keep every case's prediction until the rules are chosen.
        if self.search == RuleSearch():
            self._score_waiting()

    def _score_waiting(self) -> None:
        for case, prediction in self._waiting:
            self._scores.append(score_prediction(case, prediction, self.model.with_rules(self.rules)))
            prediction.close()
        self._waiting = []

    def _finish(self, evaluator: Engine, name: str) -> None:
        trials = [self.search.trials(case, ObjectFinder(prediction, self.model)) for case, prediction in self._waiting]
        self.rules = self.search.choose(self.model.all_rules, distributed.gather(trials))
        self._score_waiting()
        self.result = pooled_result(distributed.gather(self._scores), self.model.with_rules(self.rules))
        evaluator.state.metrics[name] = self.result["counts_f1"] or 0.0


def scores_of(evaluator: Engine, scores: PooledScores) -> dict[str, Any]:
    """Run an evaluator whose metric is `scores`."""
    evaluator.run()
    return scores.result


class ValidateLastEpoch:
    """MONAI's ValidationHandler skips the last epoch unless their number is a multiple of its interval."""

    def __init__(self, validator: Any, interval: int) -> None:
        self.validator, self.interval = validator, interval

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self)

    def __call__(self, trainer: Engine) -> None:
        if trainer.state.epoch == trainer.state.max_epochs and trainer.state.epoch % self.interval:
            self.validator.run(trainer.state.epoch)
