"""Training pairs, read from the slides when they are asked for."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
import shapely
from affine import Affine
from shapely import STRtree

from macn.annotations import DUCT, label_key
from macn.data.augment import RandomView
from macn.data.case import GAP, Case
from macn.data.drawing import RandomStructures
from macn.data.sampling import Place, PointSampler
from macn.geometry import grid, rasterize
from macn.slides import split_pair

Augmentation = Callable[[np.ndarray, np.random.Generator], np.ndarray]


class PairDataset:
    """An endless series of pairs. Pair number n depends on the seed and n alone, not on workers or restarts.

    An item has `image`, (6, side, side) uint8, and `label`, (classes, side, side) of 0, 1, GAP and UNLABELLED.
    `case` and `to_slide` say where it is from, and `drawn` whether structures were added. Asked for with (n, place),
    it is taken near that place, with none.

    Args:
        gap_px: where two objects are closer than this, a band of background is drawn between them, so that the
            network learns to keep them apart. It is marked GAP, as is the background in gaps up to thrice as wide.
        structures: draws into the pairs, if the first class is the bile duct.
    """

    def __init__(
        self,
        sampler: PointSampler,
        mpp: float,
        patch_px: int,
        seed: int = 0,
        view: RandomView | None = None,
        augmentations: Sequence[Augmentation] = (),
        gap_px: float = 0,
        structures: RandomStructures | None = None,
    ) -> None:
        self.sampler, self.mpp, self.patch_px, self.seed = sampler, mpp, patch_px, seed
        self.view, self.augmentations, self.gap_px, self.structures = view, augmentations, gap_px, structures

    def __getitem__(self, key: int | tuple[int, Place | None]) -> dict[str, np.ndarray]:
        number, place = key if isinstance(key, tuple) else (key, None)
        rng = np.random.default_rng([self.seed, number])
        case, centre = self.sampler(rng, self.patch_px * self.mpp, place)
        zoom, turn = self.view(rng) if self.view else (1.0, Affine.identity())
        wide, to_slide = self._read(case, centre, self.mpp * zoom, turn)
        labels = case.labels(to_slide, len(wide))
        if self.gap_px:
            narrow, broad = (
                rasterize(band, to_slide, len(wide), len(wide))
                for band in self._gaps(case.objects[0], centre, self.mpp * zoom / case.slide.mpp)
            )
            labels[0, (narrow & (labels[0] == 1)) | (broad & (labels[0] == 0))] = GAP
        real = wide
        if self.structures and not place and label_key(case.classes[0]) == label_key(DUCT):
            wide = self.structures(wide, labels, self.mpp * zoom, rng)
        drawn = wide is not real
        for augment in self.augmentations:
            wide = augment(wide, rng)
        detail = slice(self.patch_px // 2, -self.patch_px // 2)
        return {
            "image": split_pair(wide).transpose(2, 0, 1),
            "label": labels[:, detail, detail],
            "drawn": np.array(drawn),
            "case": np.array(self.sampler.indices[case]),
            "to_slide": np.reshape((to_slide @ Affine.translation(detail.start, detail.start))[:6], (2, 3)),
        }

    def _read(self, case: Case, centre: np.ndarray, mpp: float, turn: Affine) -> tuple[np.ndarray, Affine]:
        """The turned image that the context patch covers, and the map from its pixels to the slide's."""
        side, step = 2 * self.patch_px, mpp / case.slide.mpp
        half = math.ceil(self.patch_px * max(abs(turn.a) + abs(turn.b), abs(turn.d) + abs(turn.e)))
        x, y = np.round(centre - half * step)
        upright = case.slide.read(x, y, 2 * half, 2 * half, mpp)
        to_upright = Affine.translation(half, half) @ turn @ Affine.translation(-side / 2, -side / 2)
        # OpenCV puts whole coordinates at pixels' centres, not at their corners.
        centred = Affine.translation(-0.5, -0.5) @ to_upright @ Affine.translation(0.5, 0.5)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        wide = cv2.warpAffine(
            upright, np.reshape(centred[:6], (2, 3)), (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        return wide, grid(x, y, step) @ to_upright

    def _gaps(self, objects: STRtree, centre: np.ndarray, step: float) -> list[np.ndarray]:
        """What lies within half of `gap_px` of two objects, and what lies within thrice that."""
        reach = self.patch_px * step
        near = objects.geometries[objects.query(shapely.box(*(centre - reach), *(centre + reach)))]
        # Outlines that were traced from a mask have a corner at every pixel, which makes them slow to widen.
        near = shapely.simplify(near, max(0.75, step / 2), preserve_topology=False)
        first, second = STRtree(near).query(near, predicate="dwithin", distance=3 * self.gap_px * step)
        pairs = np.stack([near[first], near[second]])[:, first < second]
        return [shapely.intersection(*shapely.buffer(pairs, k * self.gap_px * step / 2, quad_segs=2)) for k in (1, 3)]
