"""The kinds of object that a model finds, and the rule by which an outline counts as one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from macn.annotations import ARTERY, DUCT, DUCTULE, KNOWN_CLASSES, TRACT, VEIN, label_key
from macn.errors import ConfigError, did_you_mean

LOW_POWER_CLASSES = (TRACT, VEIN)
# An object is one of these at most. All other classes may nest, as a duct does in its tract.
TUBES = (DUCT, DUCTULE, ARTERY)
MIN_THRESHOLD = 0.05


def standard_name(name: str) -> str:
    """A known class under its usual spelling, and any other as it is."""
    spellings = {label_key(known): known for known in KNOWN_CLASSES}
    return spellings.get(label_key(str(name)), str(name))


def standard_names(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(standard_name, names)))


@dataclass(frozen=True)
class ClassRule:
    """What it takes for an outline to count as an object of one class.

    Attributes:
        threshold: the probability above which a pixel belongs to an outline.
        min_confidence: the lowest mean probability of an outline's pixels.
        tube_bonus: the confidence may be this much lower if a duct, ductule or artery lies in the outline.
        min_area_um2, max_area_um2: the size limits.
        min_tissue_share: this much of an outline must lie on tissue and not on glass.
        rivals: an outline is dropped if one of these classes is more probable in it.
        kind_of: another class, whose outlines this one shares. One of them is of this class if this class's mean
            probability in it is above `threshold`.
        in_tracts: an outline outside the portal tracts is listed apart, if tracts are known.
    """

    name: str
    threshold: float = 0.5
    min_confidence: float = 0.0
    tube_bonus: float = 0.0
    min_area_um2: float = 30.0
    max_area_um2: float | None = None
    min_tissue_share: float = 0.5
    rivals: tuple[str, ...] = ()
    kind_of: str | None = None
    in_tracts: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.threshold, int | float) and MIN_THRESHOLD <= self.threshold < 1):
            raise ConfigError(
                f"threshold: {self.threshold!r} can't be used. Give a probability from {MIN_THRESHOLD} to below 1."
            )
        object.__setattr__(self, "rivals", tuple(standard_names(self.rivals)))
        for key in ("min_confidence", "tube_bonus", "min_area_um2", "max_area_um2", "min_tissue_share"):
            value = getattr(self, key)
            is_unlimited = key == "max_area_um2" and value is None
            if not is_unlimited and not (isinstance(value, int | float) and value >= 0):
                raise ConfigError(f"{key} of '{self.name}': {value!r} can't be used. Give a number, 0 or more.")

    def allows_area(self, area_um2: float) -> bool:
        return area_um2 >= self.min_area_um2 and (self.max_area_um2 is None or area_um2 <= self.max_area_um2)


_USUAL_RULES = {
    DUCT: ClassRule(DUCT, rivals=(ARTERY,), in_tracts=True),
    DUCTULE: ClassRule(DUCTULE, min_area_um2=100, rivals=(ARTERY,), kind_of=DUCT),
    ARTERY: ClassRule(ARTERY, min_area_um2=60, rivals=(DUCT,), in_tracts=True),
    # Discs 50 µm and 30 µm across.
    TRACT: ClassRule(TRACT, min_area_um2=2000, rivals=(VEIN,)),
    VEIN: ClassRule(VEIN, min_area_um2=700, rivals=(TRACT,)),
}


def main_class(classes: Sequence[str]) -> str:
    """The class that a model is for: the bile duct, or else the first class of the user's own, or else the first."""
    if DUCT in classes:
        return DUCT
    own_classes = [name for name in classes if name not in KNOWN_CLASSES]
    return (own_classes or classes)[0]


def class_rules(
    classes: Sequence[str],
    min_area_um2: float | None = None,
    changes: Mapping[str, Mapping[str, Any]] | None = None,
    inherited: Mapping[str, ClassRule] | None = None,
) -> dict[str, ClassRule]:
    """A rule for each class.

    Args:
        min_area_um2: of the main class.
        changes: other values for the fields of some classes' rules.
        inherited: the rules of a model that is fine-tuned. Their thresholds and size limits are kept.
    """
    rules = {name: _USUAL_RULES.get(name, ClassRule(name)) for name in standard_names(classes)}
    for name, old in (inherited or {}).items():
        kept = ("threshold", "min_confidence", "tube_bonus", "min_area_um2", "max_area_um2")
        rules[name] = replace(rules[name], **{key: getattr(old, key) for key in kept})
    if min_area_um2 is not None:
        main = main_class(list(rules))
        rules[main] = replace(rules[main], min_area_um2=min_area_um2)
    for given_name, change in (changes or {}).items():
        name = standard_name(given_name)
        if name in rules:
            rules[name] = _changed(rules[name], change)
        elif name not in KNOWN_CLASSES:  # A preset may have rules for known classes that these labels lack.
            raise ConfigError(f"class_rules: there is no class '{name}'. {did_you_mean(name, rules)}")
    return rules


def _changed(rule: ClassRule, change: Mapping[str, Any]) -> ClassRule:
    known = {field.name for field in fields(ClassRule)} - {"name"}
    if not isinstance(change, Mapping):
        raise ConfigError(f"class_rules: write the rule of '{rule.name}' as {{KEY: VALUE, ...}}.")
    for key in change.keys() - known:
        raise ConfigError(f"class_rules: a rule has no '{key}'. {did_you_mean(key, known)}")
    return replace(rule, **change)
