"""One run of a peer on a MACN model, in the peers' environment. benchmark_peers.py runs it.

Both take abutting training-size patches, which is their least work, and skip glass.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from macn.networks import Model, class_logits, load_model
from macn.slides.header import cucim_works

BATCH = 8


class Network:
    """Runs the network on an even share of the batches, and keeps its time."""

    def __init__(self, model: Model, precision: str, share: float) -> None:
        self.model, self.bf16, self.every = model, precision == "bf16", round(1 / share)
        self.counted, self.batches = {"patches": 0, "run": 0, "seconds": 0.0}, 0
        model.network.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def __call__(self, detail: Tensor, context: Tensor) -> Tensor:
        """Whether each pixel is of the main class, as (batch, 1, side, side)."""
        self.counted["patches"] += len(detail)
        self.batches += 1
        if self.batches % self.every:
            return torch.zeros_like(detail[:, :1], dtype=torch.bool)
        began = time.perf_counter()
        with torch.autocast("cpu", enabled=self.bf16):
            odds = class_logits(self.model.network.segment(detail, context))
            found = odds[:, [self.model.classes.index(self.model.main_class)]].sigmoid() > self.model.threshold
        self.counted["run"] += len(detail)
        self.counted["seconds"] += time.perf_counter() - began
        return found


def tiatoolbox(network: Network, path: str, slide_mpp: float, out: Path) -> None:
    from tiatoolbox.models.engine.io_config import IOSegmentorConfig
    from tiatoolbox.models.engine.semantic_segmentor import SemanticSegmentor
    from tiatoolbox.models.models_abc import ModelABC

    side, scale = network.model.patch_px, {"units": "mpp", "resolution": network.model.mpp}

    class Wrapped(ModelABC):
        def forward(self, wide: Tensor) -> Tensor:
            inner = slice(side // 2, -side // 2)
            return network(wide[:, :, inner, inner], functional.avg_pool2d(wide.float(), 2))

        @staticmethod
        def infer_batch(model: Any, batch_data: Tensor, device: str = "cpu") -> np.ndarray:
            return model(batch_data.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).numpy().astype(np.float32)

        @staticmethod
        def postproc(image: Any) -> Any:
            return (image[..., 0] > 0.5).astype(np.uint8)

    config = IOSegmentorConfig(
        input_resolutions=[scale],
        output_resolutions=[scale],
        save_resolution=scale,
        patch_input_shape=(2 * side,) * 2,
        patch_output_shape=(side,) * 2,
        stride_shape=(side,) * 2,
    )
    SemanticSegmentor(Wrapped(), batch_size=BATCH, num_workers=0, verbose=False).run(
        [Path(path)], patch_mode=False, ioconfig=config, save_dir=out, output_type="zarr", memory_threshold=20
    )


def patch_inferer(network: Network, path: str, slide_mpp: float, out: Path) -> None:
    """It can't resample, pair or write: the first two are done here, and it is spared the third."""
    from monai.data import WSIReader
    from monai.inferers import AvgMerger, PatchInferer, WSISlidingWindowSplitter

    backend = "cucim" if cucim_works() else "openslide"
    side, reader, contexts = network.model.patch_px, WSIReader(backend), []
    stored, handle = round(side * network.model.mpp / slide_mpp), reader.read(path)

    def is_tissue(patch: Tensor, location: tuple[int, int]) -> bool:
        sample = patch[0, :, ::8, ::8].float()
        if (sample[0] - sample[1] > 12).float().mean() < 0.05:
            return False
        wide, _ = reader.get_data(handle, [max(0, at - stored // 2) for at in location], (2 * stored,) * 2, level=0)
        wide = cv2.resize(wide.transpose(1, 2, 0), (side, side), interpolation=cv2.INTER_AREA)
        contexts.append(torch.from_numpy(wide).permute(2, 0, 1))
        return True

    def predict(patches: Tensor) -> Tensor:
        context = torch.stack([contexts.pop(0) for _ in patches])
        found = network(functional.interpolate(patches, side, mode="bilinear", antialias=True), context)
        return functional.interpolate(found.to(torch.uint8), stored).half()

    splitter = WSISlidingWindowSplitter(stored, filter_fn=is_tissue, reader=backend, level=0, pad_mode="constant")
    PatchInferer(splitter, AvgMerger, BATCH, value_dtype=torch.float16)(path, predict)


def main(peer: str, precision: str, slide: str, model: str, out: str, share: str, slide_mpp: str) -> None:
    network = Network(load_model(model), precision, float(share))
    {"TIAToolbox": tiatoolbox, "PatchInferer": patch_inferer}[peer](network, slide, float(slide_mpp), Path(out))
    Path(out).mkdir(exist_ok=True)
    Path(out, "network.json").write_text(json.dumps(network.counted))


if __name__ == "__main__":
    main(*sys.argv[1:])
