"""A trained network with everything needed to use it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Protocol, Self

from macn.classes import ClassRule, class_rules, main_class, standard_names
from macn.errors import ConfigError

if TYPE_CHECKING:
    from macn.networks.segmenter import Segmenter
    from macn.networks.weights import Weights

FORMAT_VERSION = 2
_MAX_PASSES = 4


class Network(Protocol):
    """What a model must know of its network, whether or not the weights have been loaded."""

    @property
    def name(self) -> str: ...
    @property
    def arguments(self) -> Mapping[str, Any]: ...
    @property
    def size_multiple(self) -> int: ...
    @property
    def uses_context(self) -> bool: ...


@dataclass(frozen=True)
class Shortcuts:
    """Quicker ways of running a network that were found not to change its answer.

    Attributes:
        tile_px: a larger tile.
        int8: the network as a quantised ONNX model.
        checks: what each shortcut that was asked for scored, and whether it is used.
    """

    tile_px: int | None = None
    int8: bytes | None = field(default=None, repr=False)
    checks: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_int8(self) -> bool:
        return self.int8 is not None or self.checks.get("int8", {}).get("used", False)


@dataclass(frozen=True)
class Model[N: Network = Segmenter]:
    """A network and how to run it.

    Attributes:
        classes: the name of each output.
        mpp: µm per pixel of the detail patch.
        patch_px: side of the training patches.
        tile_px, halo_px: side of the largest inference tile, and of its margin that is discarded.
        passes: how often each place is looked at, each time turned and on a shifted grid. The mean counts.
        rules: for each class that this network outlines. By default the usual ones, for all that no first stage has.
        first_stage: a model that looks at low power. It outlines tracts, and says where this one is worth running.
        look_above: of a first stage, the probability of each class above which the next stage runs.
        appearance: colour and texture of the training tissue.
        provenance: how it was trained and what it scored.
        sha256: of the file that it was loaded from.
    """

    network: N
    classes: list[str]
    mpp: float
    patch_px: int
    tile_px: int
    halo_px: int
    passes: int = 1
    rules: Mapping[str, ClassRule] = None  # type: ignore[assignment]  # Filled in below.
    first_stage: Model[N] | None = None
    look_above: Mapping[str, float] = field(default_factory=dict)
    appearance: list[list[float]] = field(default_factory=list)
    provenance: Mapping[str, Any] = field(default_factory=dict)
    shortcuts: Shortcuts = Shortcuts()
    sha256: str | None = None

    def __post_init__(self) -> None:
        multiple = self.network.size_multiple
        if self.patch_px % multiple or self.tile_px % multiple or self.tile_px < self.patch_px:
            raise ConfigError(
                f"patch_px {self.patch_px}, tile_px {self.tile_px}: both must be multiples of {multiple} for this "
                "network, and a tile no smaller than a patch."
            )
        if 2 * self.halo_px >= self.tile_px:
            raise ConfigError(f"halo_px: {self.halo_px} leaves nothing of a {self.tile_px} px tile. Lower it.")
        if self.passes not in range(1, _MAX_PASSES + 1):
            raise ConfigError(f"passes: {self.passes!r} can't be used. Give a whole number from 1 to {_MAX_PASSES}.")
        classes = standard_names(self.classes)
        rules = class_rules(classes) if self.rules is None else self.rules
        left_to_first_stage = self.first_stage.rules if self.first_stage else {}
        own_rules = {name: rule for name, rule in rules.items() if name in classes and name not in left_to_first_stage}
        object.__setattr__(self, "classes", classes)
        object.__setattr__(self, "rules", own_rules)
        own_levels = {name: level for name, level in self.look_above.items() if name in classes}
        object.__setattr__(self, "look_above", own_levels)

    @property
    def stages(self) -> list[Model[N]]:
        """This model, and then its first stage if it has one."""
        return [self, self.first_stage] if self.first_stage else [self]

    @property
    def all_rules(self) -> dict[str, ClassRule]:
        """For every class that the model finds, in either stage."""
        return {name: rule for stage in self.stages for name, rule in stage.rules.items()}

    @property
    def frozen_weights(self: Model) -> set[Weights]:
        """The files that the model needs beside its own."""
        return {weights for stage in self.stages if (weights := stage.network.frozen_weights())}

    @property
    def parameter_count(self: Model) -> int:
        """An encoder that the stages share counts once."""
        distinct = {weights for stage in self.stages for weights in stage.network.parameters()}
        return sum(weights.numel() for weights in distinct)

    @property
    def main_class(self) -> str:
        return main_class(self.classes)

    @property
    def threshold(self) -> float:
        """Of the main class."""
        return self.rules[self.main_class].threshold

    @property
    def largest_tile_px(self) -> int:
        return self.shortcuts.tile_px or self.tile_px

    @property
    def notices(self) -> list[str]:
        """What every output of this model has to say about it."""
        return list(self.provenance.get("notices", []))

    def with_rules(self, rules: Mapping[str, ClassRule]) -> Self:
        """A copy with other rules for some classes, whichever stage has them."""
        own_rules = {name: rules.get(name, rule) for name, rule in self.rules.items()}
        return replace(self, rules=own_rules, first_stage=self.first_stage and self.first_stage.with_rules(rules))

    def with_threshold(self, threshold: float) -> Self:
        """A copy with another threshold for the main class."""
        return self.with_rules({self.main_class: replace(self.rules[self.main_class], threshold=threshold)})

    def describe(self) -> dict[str, Any]:
        """Everything but the weights, as plain values."""
        main_rule = self.rules.get(self.main_class)
        return {
            "format_version": FORMAT_VERSION,
            **{item.name: getattr(self, item.name) for item in fields(self)},
            "network": {"name": self.network.name, "arguments": self.network.arguments},
            "threshold": main_rule and main_rule.threshold,
            "min_area_um2": main_rule and main_rule.min_area_um2,
            "rules": {name: asdict(rule) for name, rule in self.rules.items()},
            "first_stage": self.first_stage and self.first_stage.describe(),
            "shortcuts": dict(self.shortcuts.checks),
        }
