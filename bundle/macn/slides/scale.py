"""What a file says about its µm per pixel, and whether to believe it."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import tifffile
from defusedxml.ElementTree import fromstring

# From a 100x oil objective to a low-power overview. Print resolutions up to 2400 dpi lie above it.
MPP_RANGE = (0.05, 10.0)
_RANGE_TEXT = "a microscope gives {:g} to {:g}".format(*MPP_RANGE)
_MAX_ANISOTROPY = 0.02

_MICRONS_PER_INCH = 25400.0
_MICRONS = {"nm": 1e-3, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6, "inch": _MICRONS_PER_INCH}
_SHORT_FORMS = {
    **{"micron": "um", "meter": "m", "metre": "m", "inches": "inch"},
    **{"\\u00b5": "u", "μ": "u", "micro": "u", "nano": "n", "milli": "m", "centi": "c"},
}
_TIFF_UNITS = {2: _MICRONS_PER_INCH, 3: 1e4, 4: 1e3, 5: 1.0}


@dataclass(frozen=True)
class Claim:
    """A pixel's width and height in µm, and who says so."""

    x: float
    y: float
    source: str

    @property
    def mpp(self) -> float:
        return (self.x + self.y) / 2

    @property
    def problem(self) -> str | None:
        """Why the claim can't be used, if it can't."""
        if not MPP_RANGE[0] <= self.mpp <= MPP_RANGE[1]:
            return f"{self.mpp:.4g} µm per pixel ({self.source}) is not believable: {_RANGE_TEXT}"
        if not math.isclose(self.x, self.y, rel_tol=_MAX_ANISOTROPY):
            return f"pixels of {self.x:.4g} x {self.y:.4g} µm ({self.source}) are not square and need resampling first"
        return None


def judge(claims: Sequence[Claim]) -> tuple[float | None, str | None, str | None]:
    """(mpp, its source, None) from the first usable claim, or (None, None, the reason that there is none)."""
    for claim in claims:
        if claim.problem is None:
            return claim.mpp, claim.source, None
    return None, None, claims[0].problem if claims else "the file doesn't state its µm per pixel"


def openslide_claims(properties: Mapping[str, str]) -> Iterator[Claim]:
    if "aperio.MPP" in properties:  # Parsed here because scanners set to some languages write "0,25".
        mpp = _number(properties["aperio.MPP"])
        yield Claim(mpp, mpp, "Aperio MPP")
    elif "openslide.mpp-x" in properties:
        x = properties["openslide.mpp-x"]
        y = properties.get("openslide.mpp-y", x)
        yield Claim(_number(x), _number(y), f"{properties['openslide.vendor']} metadata")


def tiff_claims(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> Iterator[Claim]:
    if tiff.is_ome:
        yield from _ome_claims(tiff.ome_metadata or "", page.imagewidth, page.imagelength)
    if aperio := re.search(r"\|\s*MPP\s*=([^|]*)", page.description):
        yield from openslide_claims({"aperio.MPP": aperio[1]})
    unit = _microns(str((tiff.imagej_metadata or {}).get("unit", ""))) or _TIFF_UNITS.get(page.resolutionunit)
    x, y = (page.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution"))
    if unit and x[0] and y[0]:
        yield Claim(unit * x[1] / x[0], unit * y[1] / y[0], "TIFF resolution tags")


def dpi_claims(dpi: tuple[float, float] | None) -> Iterator[Claim]:
    if dpi and all(dpi):
        yield Claim(_MICRONS_PER_INCH / float(dpi[0]), _MICRONS_PER_INCH / float(dpi[1]), "image resolution")


def ome_claim(pixels: Element | None) -> Claim | None:
    """What the `Pixels` element of an OME image says."""
    if pixels is None or not pixels.get("PhysicalSizeX"):
        return None
    x, y = (
        _number(pixels.get(name, "")) * (_microns(pixels.get(f"{name}Unit", "µm")) or math.nan)
        for name in ("PhysicalSizeX", "PhysicalSizeY")
    )
    return Claim(x, x if math.isnan(y) else y, "OME physical size")


def _ome_claims(xml: str, width: int, height: int) -> Iterator[Claim]:
    # Label and macro images have a Pixels element of their own, with another scale.
    for pixels in fromstring(xml).iterfind(".//{*}Pixels"):
        if (pixels.get("SizeX"), pixels.get("SizeY")) == (str(width), str(height)) and (claim := ome_claim(pixels)):
            yield claim


def _microns(unit: str) -> float | None:
    """The length of a unit in µm. ImageJ stores whatever its user typed, such as `Microns` or `micrometre`."""
    unit = unit.strip().casefold()
    for long, short in _SHORT_FORMS.items():
        unit = unit.replace(long, short)
    return _MICRONS.get(unit.removesuffix("s"))


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan
