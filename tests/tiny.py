"""Small networks and slides whose right answer is known."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import tifffile
import torch

from macn.annotations import Shape, write_geojson
from macn.inference import SlideInferer
from macn.networks import Model, Segmenter
from macn.slides import open_slide

TINY = str(Path(__file__).with_suffix(".yaml"))
PINK, DARK = (230, 150, 190), (40, 20, 90)


class DarkIsDuct(Segmenter):
    """Looks at each pixel alone, so its output can't depend on tiling."""

    def __init__(self):
        super().__init__({})
        self.calls = 0

    def segment(self, detail, context):
        self.calls += 1
        odds = (135 - detail[:, :1].float()) / 10
        return torch.cat([torch.zeros_like(odds), odds], 1)


class ColourIsClass(Segmenter):
    """Each class is a set of colours, each with a probability. Like DarkIsDuct, it looks at each pixel alone."""

    def __init__(self, colours):
        super().__init__({})
        self.colours, self.uses_context, self.pixels_seen = colours, False, 0

    def segment(self, detail, context):
        self.pixels_seen += detail[:, 0].numel()
        planes = torch.full((len(detail), 1 + len(self.colours), *detail.shape[2:]), 0.001)
        planes[:, 0] = 0.5
        for plane, probabilities in enumerate(self.colours.values(), 1):
            for colour, probability in probabilities.items():
                planes[:, plane][(detail == torch.tensor(colour).view(1, 3, 1, 1)).all(1)] = probability
        return planes.logit()


def dark_model(mpp=1.0, tile_px=128, halo_px=16, threshold=0.5, **more):
    model = Model(DarkIsDuct(), ["Bile duct"], mpp, 64, tile_px, halo_px, **{"sha256": "0" * 64, **more})
    return model.with_threshold(threshold)


def colour_model(colours, mpp=1.0, **more):
    return Model(ColourIsClass(colours), list(colours), mpp, 64, 128, 16, **{"sha256": "0" * 64, **more})


def on_torch(model):
    """For models that have no file, and whose calls are counted."""
    return SlideInferer(model, runtime="torch")


def painted(path, dark, mpp=1.0):
    """A lossless slide of pink tissue that is dark where the boolean image is true."""
    return written(path, np.where(dark[..., None], DARK, PINK).astype(np.uint8), mpp)


def written(path, rgb, mpp=1.0):
    tifffile.imwrite(path, rgb, tile=(256, 256), compression="lzw", resolution=(1e4 / mpp,) * 2, resolutionunit=3)
    return open_slide(path)


def disc(shape, x, y, radius):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return (columns + 0.5 - x) ** 2 + (rows + 0.5 - y) ** 2 <= radius**2


def labelled(slide, **shapes):
    """A manifest row for the slide. Keywords are classes, as named below."""
    names = {"duct": "Bile duct", "tract": "Portal tract", "region": "Region*", "ignore": "Ignore*"}
    names |= {"ductule": "Ductule", "artery": "Artery", "artery_region": "Region*: Artery"}
    path = slide.path.with_suffix(".geojson")
    write_geojson(path, [Shape(names[kind], shape) for kind, group in shapes.items() for shape in group])
    return {"image": str(slide.path), "label": str(path)}


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
