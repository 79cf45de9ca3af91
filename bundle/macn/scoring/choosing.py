"""Choices that scores decide: each class's thresholds, and whether one model is better than another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from macn.classes import ClassRule
from macn.data import Case
from macn.inference import ObjectFinder
from macn.metrics import ObjectCounts, pool
from macn.scoring.cases import match_class, object_counts

Trials = dict[ClassRule, ObjectCounts]
"""What each rule that was tried would count on one case."""


@dataclass(frozen=True)
class RuleSearch:
    """The values to try for each class's `threshold` and `min_confidence`, and for `tube_bonus` if it has one.

    With none, a rule keeps its own.
    """

    thresholds: Sequence[float] = ()
    confidences: Sequence[float] = ()
    tube_bonuses: Sequence[float] = ()

    def trials(self, case: Case, finder: ObjectFinder) -> Trials:
        """Each class is varied alone, while the others keep their rules."""
        return {
            option: object_counts(match_class(case, rule.name, finder.with_rule(option).objects(rule.name)))
            for rule in finder.rules.values()
            if case.has_labels_for(rule.name) and len(options := self._options(rule)) > 1
            for option in options
        }

    def choose(self, rules: Mapping[str, ClassRule], trials: Sequence[Trials]) -> dict[str, ClassRule]:
        """For each class the option with the best pooled F1, or the nearest to its rule that is nearly as good.

        Labelled objects are few, so a lead of less than one object is taken for chance.
        """
        chosen = {}
        for name, rule in rules.items():
            options = self._options(rule)
            counts = [pool(ObjectCounts, (case[option] for case in trials if option in case)) for option in options]
            one_object = 1 / max(2 * counts[0].labelled, 1)
            good_enough = max(count.f1 or 0 for count in counts) - one_object
            chosen[name] = next(o for o, count in zip(options, counts, strict=True) if (count.f1 or 0) >= good_enough)
        return chosen

    def _options(self, rule: ClassRule) -> list[ClassRule]:
        """Those nearest to the rule come first."""
        options = [
            replace(rule, threshold=threshold, min_confidence=confidence, tube_bonus=bonus)
            for threshold in self.thresholds or [rule.threshold]
            for confidence in dict.fromkeys([rule.min_confidence, *self.confidences])
            for bonus in dict.fromkeys([rule.tube_bonus, *(self.tube_bonuses if rule.tube_bonus else ())])
        ]
        searched = ("threshold", "min_confidence", "tube_bonus")
        return sorted(
            options, key=lambda option: sum(abs(getattr(option, key) - getattr(rule, key)) for key in searched)
        )


def rank(result: Mapping[str, Any]) -> list[float]:
    """Higher is better: the counts decide, and the outlines where the counts are equal."""
    return [result["counts_f1"] or 0.0, result["pixel"]["iou"] or 0.0]


def class_f1s(result: Mapping[str, Any]) -> dict[str, float]:
    """The object F1 of each class that the labels have objects of."""
    objects = {name: scores["object"] for name, scores in result["classes"].items()}
    return {name: scores["f1"] for name, scores in objects.items() if scores["labelled"]}


@dataclass(frozen=True)
class Standing:
    """How a model did on the validation data."""

    rank: list[float]
    f1: dict[str, float]

    @classmethod
    def of(cls, result: Mapping[str, Any]) -> Standing:
        return cls(rank(result), class_f1s(result))

    def why_not_replace(self, parent: Standing) -> str | None:
        """The check of a fine-tuned model: None if it is better than its parent, and worse in no class."""
        for name, before in parent.f1.items():
            if self.f1[name] < before:
                return f"the F1 of '{name}' fell from {before:.2f} to {self.f1[name]:.2f}"
        return None if self.rank > parent.rank else "neither its counts nor its outlines are better"
