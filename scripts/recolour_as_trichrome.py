"""Copy a manifest's H&E slides in simulated trichrome colours: python scripts/recolour_as_trichrome.py MANIFEST OUT

Eosin becomes blue in the labelled tracts and red elsewhere, and ducts and arteries stay red. No such image is seen
in training, where a change of dyes is the same all over a patch.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from macn.annotations import DUCT, TRACT
from macn.data.manifest import load_manifest
from macn.files import write_csv
from macn.geometry import grid, rasterize
from macn.phantom.staining import COLLAGEN_DYES, HAEMATOXYLIN, SCARLET
from macn.slides import write_slide
from macn.stains import HAEMATOXYLIN_EOSIN, recolour

BAND_PX = 512


def main(manifest: Path, out: Path) -> None:
    rows = []
    for item in load_manifest(manifest, [DUCT]):
        slide, labels = item.slide, item.annotations
        rgb = slide.read(0, 0, slide.width, slide.height, slide.mpp)
        for top in range(0, slide.height, BAND_PX):
            band = rgb[top : top + BAND_PX]
            window = grid(0, top, 1), slide.width, len(band)
            cells = rasterize([*labels.of(DUCT), *labels.of("Artery")], *window)
            blue = cv2.blur((rasterize(labels.of(TRACT), *window) & ~cells).astype(np.float32), (7, 7))
            red, fibre = (
                recolour(band, np.array([HAEMATOXYLIN, dye, HAEMATOXYLIN_EOSIN[2]]))
                for dye in (1.2 * SCARLET, COLLAGEN_DYES["blue"])
            )
            band[:] = cv2.blendLinear(red, fibre, 1 - blue, blue)
        write_slide(out / f"{slide.path.stem}.tiff", rgb, slide.mpp)
        rows.append({"slide": f"{slide.path.stem}.tiff", "annotations": item.row.annotations, "split": item.row.split})
    write_csv(out / "manifest.csv", list(rows[0]), rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
