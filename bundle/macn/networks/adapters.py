"""Low-rank adapters (LoRA, Hu et al. 2021), which suit a frozen encoder to liver with few weights of their own."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class AdaptedLinear(nn.Module):
    """A linear layer whose frozen weights get the product of two thin matrices added. The product starts at zero."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self.adapter_down = nn.Parameter(torch.randn(rank, layer.in_features) / math.sqrt(layer.in_features))
        self.adapter_up = nn.Parameter(torch.zeros(layer.out_features, rank))

    def forward(self, values: Tensor) -> Tensor:
        return functional.linear(values, torch.addmm(self.weight, self.adapter_up, self.adapter_down), self.bias)


def add_adapters(body: nn.Module, rank: int) -> None:
    """Give every linear layer an adapter."""
    for parent in list(body.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, AdaptedLinear(child, rank))


def is_adapter(weight_name: str) -> bool:
    return ".adapter_" in weight_name
