"""Time reading and training beside stock MONAI, in turn: python scripts/benchmark_training.py MANIFEST [PRESET]

The manifest's first training slide is used, at its own scale, as stock MONAI can't resample.
On a GPU both sides get eight loader processes and half precision.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from copy import deepcopy

import cv2
import numpy as np
import torch
from monai.bundle import ConfigParser
from monai.data import Dataset, PatchWSIDataset
from monai.losses import FocalLoss
from torch.utils.data import BatchSampler

from macn.data import PairDataset, PointSampler, load_cases
from macn.engine import adamw
from macn.engine.loading import batch_loader
from macn.engine.stages import DETAIL, StageNetworks
from macn.machine import best_device
from macn.networks import autocast
from macn.slides import read_pair
from macn.slides.header import cucim_works
from macn.workflows.bundle import CONFIGS, overlay

DEVICE = best_device()
ON_GPU = DEVICE != "cpu"
ROUNDS, PAIRS, STEPS = 3, 300, 30 if ON_GPU else 4


def compare(what: str, count: int, ours: Callable[[int], object], stock: Callable[[int], object]) -> None:
    rates: list[list[float]] = [[], []]
    for first in range(0, (ROUNDS + 1) * count, count):
        for job, found in zip((ours, stock), rates, strict=True):
            began = time.perf_counter()
            for number in range(first, first + count):
                job(number)
            found.append(count / (time.perf_counter() - began))
    fast, slow = (statistics.median(found[1:]) for found in rates)
    print(f"{what} a second: MACN {fast:.3g}, stock MONAI {slow:.3g}, ratio {fast / slow:.2f}")


def batches(read: Callable[[int], object], batch_size: int) -> Iterator:
    numbers = Dataset(range((ROUNDS + 1) * STEPS * batch_size), read)
    return iter(batch_loader(numbers, BatchSampler(range(len(numbers)), batch_size, False), 8 * ON_GPU, ON_GPU))


def step(loss: torch.Tensor, optimizer: torch.optim.Optimizer) -> float:
    """Reading the loss waits for a GPU to finish."""
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


def main(manifest: str, preset: str = "cnn") -> None:
    config = ConfigParser()
    config.read_config([CONFIGS / "train.yaml", *overlay(preset)])
    (case, *_), side, batch = load_cases(manifest, ["Bile duct"], ["train"]), config["patch_px"], config["batch_size"]
    slide, rng = case.slide, np.random.default_rng(0)
    places = rng.integers(2 * 256, np.array([slide.width, slide.height]) - 2 * 256, ((ROUNDS + 1) * PAIRS, 2)).tolist()

    def stock_reader(side: int) -> Callable[[int], np.ndarray]:
        detail, wide = (
            PatchWSIDataset(
                [{"image": str(slide.path), "location": (y, x)} for x, y in places],
                size,
                0,
                include_label=False,
                reader="cucim" if cucim_works() else "openslide",
            )
            for size in (side, 2 * side)
        )

        def read(number: int) -> np.ndarray:
            context = np.asarray(wide[number]["image"]).transpose(1, 2, 0)
            return np.vstack([detail[number]["image"], cv2.resize(context, (side, side)).transpose(2, 0, 1)])

        return read

    compare("256 px pairs", PAIRS, lambda i: read_pair(slide, *places[i], 256, 256, slide.mpp), stock_reader(256))

    config["pretrained"], config["frozen_norm"] = False, bool(config["frozen_norm"])
    network = config.get_parsed_content("network_def")
    plain = deepcopy(network).to(DEVICE)
    plain.arguments["frozen_norm"] = False
    for module in plain.modules():
        if type(module).__name__ == "Normalize":
            module.register_forward_hook(lambda _, __, output: output.contiguous())
    optimizer = adamw(StageNetworks({DETAIL: network}), DEVICE, 0.001, freeze_depthwise=config["freeze_depthwise"])
    loss = config.get_parsed_content("loss")
    pairs, read = PairDataset(PointSampler([case]), slide.mpp, side), stock_reader(side)
    plain_optimizer, plain_loss = torch.optim.AdamW(plain.parameters()), FocalLoss(to_onehot_y=True, use_softmax=True)

    ours, stock = batches(pairs.__getitem__, batch), batches(read, batch)

    def our_step(_: int) -> float:
        items = next(ours)
        with autocast(DEVICE, True):
            logits = network.train()(items["image"].to(DEVICE, non_blocking=True))
        return step(loss(logits, items["label"].to(DEVICE, non_blocking=True)), optimizer)

    def stock_step(_: int) -> float:
        with autocast(DEVICE, ON_GPU):
            logits = plain.train()(next(stock).to(DEVICE).float())
        return step(plain_loss(logits.float(), torch.zeros(batch, 1, side, side, device=DEVICE)), plain_optimizer)

    compare(f"Steps of {batch} pairs", STEPS, our_step, stock_step)


if __name__ == "__main__":
    main(*sys.argv[1:])
