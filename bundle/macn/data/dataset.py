"""Training pairs, read from the slides when they are asked for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from affine import Affine
from shapely import STRtree

from macn.annotations import DUCT
from macn.data.augment import RandomView
from macn.data.case import GAP, Case
from macn.data.drawing import RandomStructures
from macn.data.patch import Patch
from macn.data.sampling import Place, PointSampler
from macn.geometry import grid, rasterize
from macn.slides import split_pair

Augmentation = Callable[[Patch, np.random.Generator], np.ndarray]


@dataclass(frozen=True, eq=False)
class PairDataset:
    """An endless series of pairs. Pair number n depends on the seed and n alone, not on workers or restarts.

    An item has `image`, (6, side, side) uint8, and `label`, (classes, side, side) of 0, 1, GAP and UNLABELLED.
    `case` and `to_slide` say where it is from, and `drawn` whether structures were added. Asked for with (n, place),
    it is taken near that place, with none.

    Args:
        gap_px: where two objects of the sampler's focus are closer than this, a band of background is drawn between
            them, so that the network learns to keep them apart. It is marked GAP, as is the background in gaps up to
            thrice as wide.
        structures: draws into the pairs, if the bile duct is among the classes.
        classes: those of the labels' planes; by default all of the cases' classes.
        with_context: if false, the context is not read and `image` has the detail's three channels alone.
    """

    sampler: PointSampler
    mpp: float
    patch_px: int
    seed: int = 0
    view: RandomView | None = None
    augmentations: Sequence[Augmentation] = ()
    gap_px: float = 0
    structures: RandomStructures | None = None
    classes: Sequence[str] | None = None
    with_context: bool = True

    def __getitem__(self, key: int | tuple[int, Place | None]) -> dict[str, np.ndarray]:
        number, place = key if isinstance(key, tuple) else (key, None)
        rng = np.random.default_rng([self.seed, number])
        case, centre = self.sampler(rng, self.patch_px * self.mpp, place)
        zoom, turn = self.view(rng) if self.view else (1.0, Affine.identity())
        real, to_slide = self._read(case, centre, self.mpp * zoom, turn)
        patch = Patch(real, case.labels(to_slide, len(real)), self.mpp * zoom)
        if self.gap_px:
            self._mark_gaps(patch, case, centre, to_slide)
        if self.structures and not place and DUCT in case.classes:
            patch = replace(patch, rgb=self.structures(patch, rng))
        drawn = patch.rgb is not real
        for augment in self.augmentations:
            patch = replace(patch, rgb=augment(patch, rng))
        margin = (patch.side - self.patch_px) // 2
        detail = slice(margin, margin + self.patch_px)
        return {
            "image": (split_pair(patch.rgb) if self.with_context else patch.rgb).transpose(2, 0, 1),
            "label": np.stack([patch.labels[name][detail, detail] for name in self.classes or case.classes]),
            "drawn": np.array(drawn),
            "case": np.array(self.sampler.indices[case]),
            "to_slide": np.reshape((to_slide @ Affine.translation(margin, margin))[:6], (2, 3)),
        }

    def _read(self, case: Case, centre: np.ndarray, mpp: float, turn: Affine) -> tuple[np.ndarray, Affine]:
        """The turned image that the widest patch covers, and the map from its pixels to the slide's."""
        side, step = self.patch_px * (2 if self.with_context else 1), mpp / case.slide.mpp
        half = math.ceil(side / 2 * max(abs(turn.a) + abs(turn.b), abs(turn.d) + abs(turn.e)))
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

    def _mark_gaps(self, patch: Patch, case: Case, centre: np.ndarray, to_slide: Affine) -> None:
        name = self.sampler.focus_class
        bands = self._gaps(case.objects[name], centre, patch.mpp / case.slide.mpp)
        narrow, broad = (rasterize(band, to_slide, patch.side, patch.side) for band in bands)
        label = patch.labels[name]
        label[(narrow & (label == 1)) | (broad & (label == 0))] = GAP

    def _gaps(self, objects: STRtree, centre: np.ndarray, step: float) -> list[np.ndarray]:
        """What lies within half of `gap_px` of two objects, and what lies within thrice that."""
        reach = self.patch_px * step
        near = objects.geometries[objects.query(shapely.box(*(centre - reach), *(centre + reach)))]
        # Outlines that were traced from a mask have a corner at every pixel, which makes them slow to widen.
        near = shapely.simplify(near, max(0.75, step / 2), preserve_topology=False)
        first, second = STRtree(near).query(near, predicate="dwithin", distance=3 * self.gap_px * step)
        pairs = np.stack([near[first], near[second]])[:, first < second]
        return [shapely.intersection(*shapely.buffer(pairs, k * self.gap_px * step / 2, quad_segs=2)) for k in (1, 3)]
