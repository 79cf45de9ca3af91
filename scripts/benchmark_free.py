"""The `macn` command, taught a network that costs nothing and a way to time a slow one. benchmark_peers.py runs it."""

import atexit
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from macn.cli import main
from macn.cli.startup import OWN_PROCESS, import_for_segmenting

if __name__ == "__main__":
    import_for_segmenting(SimpleNamespace(obj=OWN_PROCESS))

import numpy as np
import torch
from torch import Tensor

from macn.inference import runtimes, stage
from macn.networks import Model, Segmenter, model_file


class FreeNetwork(Segmenter):
    """Calls everything background, from the pixels, so that no tool can leave them unread."""

    def __init__(self, encoder: str = "", pretrained: bool = False) -> None:
        super().__init__(locals())

    def forward(self, pair: Tensor) -> Tensor:
        return self.segment(pair[:, :3], pair[:, 3:])

    def segment(self, detail: Tensor, context: Tensor) -> Tensor:
        red = detail[:, :1].float()
        return torch.cat([red + 9, red], 1)


class Curtailed:
    """Runs the network for its first 45 s only, and at exit writes down how long the other tiles would have taken."""

    def __init__(self, runtime: runtimes.Runtime) -> None:
        self.runtime, self.lanes, self.began = runtime, runtime.lanes, time.perf_counter()
        self.seconds, self.run, self.skipped = 0.0, [], []
        atexit.register(self._report)

    def __call__(self, detail: np.ndarray, context: np.ndarray) -> np.ndarray:
        if self.seconds > 45:
            self.skipped.append(detail.size)
            return np.zeros((len(detail), 1, *detail.shape[1:3]), np.float32)
        probabilities = self.runtime(detail, context)
        self.run.append(detail.size)
        self.seconds = time.perf_counter() - self.began
        return probabilities

    def _report(self) -> None:
        Path(sys.argv[-1], "spared.txt").write_text(f"{self.seconds * sum(self.skipped) / sum(self.run)}")


def choose_runtime(model: Model, *arguments: Any) -> runtimes.Runtime:
    chosen = runtimes.choose_runtime(model, *arguments)
    return Curtailed(chosen) if model.network.arguments["encoder"] == "resnet101" else chosen


model_file._NETWORKS["FreeNetwork"] = FreeNetwork

if __name__ == "__main__":
    stage.choose_runtime = choose_runtime
    main()
