"""A frozen encoder's features of augmented pairs, computed once and kept on disk."""

import hashlib
import logging
import math
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

import macn
from macn.data import Case, PairDataset, labels_fingerprint
from macn.engine.loading import batch_loader
from macn.errors import OutputError
from macn.files import in_private_home
from macn.inference.progress import with_progress
from macn.networks import FrozenMACN, autocast
from macn.networks.model_file import load_tensors, save_tensors

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_PAIRS_A_FILE = 16
_MAX_PAIRS = 12_000
_MAX_PAIRS_OF_PIXELS = 60_000
_MAX_CACHE_BYTES = 20e9
# A slide with ten times the labels gets twice the pairs.
_USUAL_OBJECTS, _GROWTH = 100, 0.3


class FeatureBank:
    """Stands in for a PairDataset: item n is one of a fixed set of its pairs, as `FrozenMACN.fixed_features` has it.

    A slide's pairs depend on that slide, its labels and the recipe alone. So every seed and every fold of a
    cross-validation finds them ready, and so does a later training on more slides.

    For an encoder whose adapters learn, the pixels are kept instead, and are turned and mirrored at each use.

    Args:
        pairs_per_slide: of a slide with 100 labelled objects.
    """

    def __init__(self, pairs: PairDataset, network: FrozenMACN, pairs_per_slide: int) -> None:
        self.pairs, self.network, self.pairs_per_slide = pairs, network, pairs_per_slide
        self._files: list[dict[str, Tensor]] = []

    def __getitem__(self, key: tuple[int, object]) -> dict[str, Tensor]:
        rng = np.random.default_rng([self.pairs.seed, key[0]])
        file, row = self._files[rng.integers(len(self._files))], rng.integers(_PAIRS_A_FILE)
        item = {name: values[row] for name, values in file.items()}
        if "image" in item:
            turns, mirrored = int(rng.integers(4)), rng.integers(2)
            item = {
                name: (values.flip(-1) if mirrored else values).rot90(turns, (-2, -1)) for name, values in item.items()
            }
        return item

    def fill(self, device: torch.device, mixed_precision: bool, workers: int) -> None:
        """Compute what the cache lacks, and open all of it."""
        if self._files:
            return
        cases, cache = self.pairs.sampler.useful_cases, in_private_home("cache", "features")
        try:
            for case, count in zip(cases, self._file_counts(cases), strict=True):
                pairs = self._pairs_of(case)
                folder = cache / self._key(case, pairs, autocast(device, mixed_precision))
                folder.mkdir(exist_ok=True)
                folder.touch()
                paths = [folder / f"{number}.pt" for number in range(count)]
                with FileLock(folder / ".lock"):
                    self._compute(pairs, paths, device, mixed_precision, workers)
                    self._files += [load_tensors(path, FORMAT_VERSION, mmap=True)["pairs"] for path in paths]
            _drop_least_recent(cache)
        except OSError as error:
            raise OutputError(f"{cache}: can't be written ({error}). Free some space, or set MACN_HOME.") from error

    def _file_counts(self, cases: Sequence[Case]) -> list[int]:
        objects = np.array([1 + sum(len(case.labelled(name)) for name in case.classes) for case in cases])
        wanted = self.pairs_per_slide * (objects / _USUAL_OBJECTS) ** _GROWTH
        most = _MAX_PAIRS_OF_PIXELS if self.network.frozen.learns else _MAX_PAIRS
        return [math.ceil(pairs / _PAIRS_A_FILE) for pairs in wanted * min(1, most / wanted.sum())]

    def _pairs_of(self, case: Case) -> PairDataset:
        sampler = replace(self.pairs.sampler, cases=[case])
        # With one seed for all, every slide would get the same series of augmentations.
        seed = int(labels_fingerprint([case]), 16)
        return replace(self.pairs, sampler=sampler, seed=seed, with_context=self.network.uses_context)

    def _key(self, case: Case, pairs: PairDataset, precision: torch.autocast) -> str:
        network = self.network
        with precision:
            in_half_precision = torch.is_autocast_enabled(precision.device)
        encoder = [network.arguments[key] for key in ("encoder", "encoder_weights", "encoder_options", "fine_skip")]
        features = encoder, network.frozen.layers, network.frozen.adapters_sha256(), in_half_precision
        described = pairs, case.classes, "pixels" if network.frozen.learns else features, macn.__version__
        return hashlib.sha256(repr(described).encode()).hexdigest()[:24]

    def _compute(
        self, pairs: PairDataset, paths: list[Path], device: torch.device, mixed_precision: bool, workers: int
    ) -> None:
        missing = {number: path for number, path in enumerate(paths) if not path.exists()}
        if not missing:
            return
        name = pairs.sampler.cases[0].slide.path.name
        log.info("%s: computing the features of %d pairs at %g µm/px.", name, len(missing) * _PAIRS_A_FILE, pairs.mpp)
        numbers = [list(range(n * _PAIRS_A_FILE, (n + 1) * _PAIRS_A_FILE)) for n in missing]
        loader = batch_loader(pairs, numbers, workers)
        stride = self.network.label_stride
        for (number, path), batch in zip(missing.items(), with_progress(loader, f"Features of {name}"), strict=True):
            stored = self._what_stays_fixed(batch["image"], device, mixed_precision)
            # A square's middle lies between two pixels, so the files take turns with them.
            middle = (stride - number % 2) // 2
            stored["label"] = batch["label"][..., middle::stride, middle::stride]
            content = {key: value.contiguous().cpu() for key, value in stored.items()}
            save_tensors({"format_version": FORMAT_VERSION, "pairs": content}, path)

    def _what_stays_fixed(self, image: Tensor, device: torch.device, mixed_precision: bool) -> dict[str, Tensor]:
        if self.network.frozen.learns:
            return {"image": image}
        image = image.to(device)
        with torch.no_grad(), autocast(device, mixed_precision):
            features = self.network.fixed_features(image[:, :3], image[:, 3:])
        return {name: maps.bfloat16() if maps.is_floating_point() else maps for name, maps in features.items()}


def _drop_least_recent(cache: Path) -> None:
    """A training that has the files open goes on reading them."""
    total = 0
    for folder in sorted(cache.iterdir(), key=lambda folder: -folder.stat().st_mtime):
        total += sum(file.stat().st_size for file in folder.glob("[0-9]*.pt"))
        if total > _MAX_CACHE_BYTES:
            shutil.rmtree(folder, ignore_errors=True)
