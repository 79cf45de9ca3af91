"""Does time follow the work, and not the size of the input? python scripts/benchmark_scaling.py SCRATCH_FOLDER

Times are processor seconds, with a network small enough not to hide the rest.
"""

import resource
import shutil
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import shapely
import tifffile
from imagecodecs import jpeg8_encode

import macn
from macn.annotations import DUCT, Shape, write_geojson
from macn.data import PairDataset, PointSampler, RandomView, load_cases, split_cases
from macn.networks import MACN, Model, save_model
from macn.phantom import BiopsyPlan, draw_biopsy
from macn.slides import write_slide

PAIRS, TILE_PX = 600, 256


def training(folder: Path, texture: np.ndarray, slides: int, labels: int) -> None:
    folder.mkdir(parents=True)
    write_slide(folder / "0.tiff", texture, 1.0)
    centres = np.random.default_rng(0).uniform(10, len(texture) - 10, (labels, 2))
    write_geojson(folder / "0.geojson", [Shape(DUCT, duct) for duct in shapely.buffer(shapely.points(centres), 6)])
    for number in range(1, slides):
        for suffix in (".tiff", ".geojson"):
            shutil.copy(folder / f"0{suffix}", folder / f"{number}{suffix}")
    started = time.process_time()
    split = split_cases(load_cases(folder, [DUCT], ["train"]), 0.2, 4)
    pairs = PairDataset(PointSampler(split.train), 1.0, 128, view=RandomView(True, 1.5), gap_px=3)
    ready = time.process_time()
    for number in range(PAIRS):
        pairs[number]
    each_ms = 1000 * (time.process_time() - ready) / PAIRS
    print(f"{slides} slides of {labels} labels: {ready - started:.1f} s to start, {each_ms:.1f} ms a pair", flush=True)


def write_canvas(path: Path, rgb: np.ndarray, width: int, height: int) -> None:
    """A pyramid of glass with `rgb` in its corner."""
    glass = jpeg8_encode(np.full((TILE_PX, TILE_PX, 3), 243, np.uint8))

    def tiles(factor: int) -> Iterator[bytes]:
        level = rgb[::factor, ::factor]
        for y in range(0, height // factor, TILE_PX):
            for x in range(0, width // factor, TILE_PX):
                part = level[y : y + TILE_PX, x : x + TILE_PX]
                missing = [(0, TILE_PX - side) for side in part.shape[:2]]
                yield jpeg8_encode(np.pad(part, [*missing, (0, 0)], constant_values=243)) if part.size else glass

    with tifffile.TiffWriter(path) as tiff:
        for factor in (1, 4, 16):
            options = {"resolution": (2e4 / factor,) * 2, "resolutionunit": 3, "subfiletype": int(factor > 1)}
            shape, tile = (height // factor, width // factor, 3), (TILE_PX, TILE_PX)
            tiff.write(tiles(factor), shape=shape, dtype="uint8", tile=tile, compression="jpeg", **options)


def segment(slide: Path, model: Path) -> str:
    macn.segment(slide, model, slide.with_suffix(""))
    used = resource.getrusage(resource.RUSAGE_SELF)
    return f"{slide.stem} px: {used.ru_utime + used.ru_stime:.1f} s, {used.ru_maxrss / 1e6:.2f} GB"


def main(scratch: Path) -> None:
    rgb = draw_biopsy(0, BiopsyPlan(curvature=0)).image
    core = rgb[len(rgb) // 2 - 256 :, 1000:][:512, :512]
    for slides, labels, repeats in ((5, 100, 8), (1, 10_000, 8), (5, 20, 2), (500, 20, 2)):
        training(scratch / f"{slides}-{labels}", np.tile(core, (repeats, repeats, 1)), slides, labels)
    network = MACN(1, "resnet10t", False, {"out_indices": [0, 1, 2]}, 16, [1], [8], True)
    network.classify.bias.data[0] = 20
    save_model(Model(network, [DUCT], 0.6, 128, 512, 32), scratch / "model.pt")
    for width, height in ((4096, 4096), (20_480, 20_480), (65_536, 65_536)):  # The first fills the caches.
        write_canvas(slide := scratch / f"{width}x{height}.tiff", rgb, width, height)
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            print(fresh.submit(segment, slide, scratch / "model.pt").result(), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
