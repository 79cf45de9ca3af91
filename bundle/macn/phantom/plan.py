"""What a synthetic biopsy should contain."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, get_args

from macn.errors import ConfigError

Collagen = Literal["blue", "green"]

MIN_SPACING_MM = 0.25
MAX_TISSUE_PX = 200e6


@dataclass(frozen=True)
class BiopsyPlan:
    length_mm: float = 4.0
    width_mm: float = 0.6
    mpp: float = 0.5
    tracts: int = 5
    ductless_tracts: int = 0
    """How many of the tracts have no bile duct. The others have one to three."""
    central_veins: int = 3
    bridges: int = 0
    """Fibrous septa, each from a tract to the neighbouring tract or central vein."""
    collagen: Collagen = "blue"
    curvature: float = 0.2
    """How far the core's direction swings to either side, in radians."""
    fat: float = 0.03
    """The share of hepatocytes that hold a fat droplet."""
    artefacts: bool = True
    """Whether there are folds, blurred patches and dust."""

    def __post_init__(self) -> None:
        self._require("width_mm", 0.3, 2)
        self._require("length_mm", self.width_mm, 50, "a core is longer than it is wide")
        self._require("mpp", 0.1, 4)
        self._require("curvature", 0, 0.6)
        self._require("fat", 0, 1)
        places = int(self.length_mm / MIN_SPACING_MM)
        crowding = f"each tract and central vein takes {MIN_SPACING_MM} mm of length_mm"
        self._require("tracts", 0, places, crowding)
        self._require("central_veins", 0, places - self.tracts, crowding)
        self._require("ductless_tracts", 0, self.tracts, "they are counted among the tracts")
        self._require("bridges", 0, len(self.bridgeable), "a bridge joins a tract to a neighbour along the core")
        if self.collagen not in get_args(Collagen):
            raise ConfigError(f"Biopsy plan: collagen is {self.collagen!r}. Choose 'blue' or 'green'.")
        if self.length_mm * self.width_mm * (1000 / self.mpp) ** 2 > MAX_TISSUE_PX:
            raise ConfigError("Biopsy plan: too many pixels to draw in memory. Raise mpp, or shorten length_mm.")

    @property
    def is_tract(self) -> list[bool]:
        """For each place along the core, whether it holds a tract. Central veins are spread evenly among them."""
        tracts = [((i + 0.5) / self.tracts, True) for i in range(self.tracts)]
        veins = [((i + 0.5) / self.central_veins, False) for i in range(self.central_veins)]
        return [is_tract for _, is_tract in sorted(tracts + veins)]

    @property
    def bridgeable(self) -> list[int]:
        """The places from which a bridge can run to the next."""
        return [place for place, pair in enumerate(pairwise(self.is_tract)) if any(pair)]

    def _require(self, name: str, low: float, high: float, reason: str = "") -> None:
        value = getattr(self, name)
        if not low <= value <= high:
            because = f": {reason}" if reason else ""
            raise ConfigError(f"Biopsy plan: {name} is {value}, but must be from {low} to {high}{because}.")
