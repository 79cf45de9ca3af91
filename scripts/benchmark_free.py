"""The `macn` command, taught a network that costs nothing. benchmark_peers.py runs it."""

from types import SimpleNamespace

from macn.cli import main
from macn.cli.startup import OWN_PROCESS, import_for_segmenting

if __name__ == "__main__":
    import_for_segmenting(SimpleNamespace(obj=OWN_PROCESS))

import torch
from torch import Tensor

from macn.networks import Segmenter, model_file


class FreeNetwork(Segmenter):
    """Calls everything background, from the pixels, so that no tool can leave them unread."""

    def __init__(self, encoder: str = "", pretrained: bool = False) -> None:
        super().__init__(locals())

    def forward(self, pair: Tensor) -> Tensor:
        return self.segment(pair[:, :3], pair[:, 3:])

    def segment(self, detail: Tensor, context: Tensor) -> Tensor:
        red = detail[:, :1].float()
        return torch.cat([red + 9, red], 1)


model_file._NETWORKS["FreeNetwork"] = FreeNetwork

if __name__ == "__main__":
    main()
