"""MACN, its baselines and the model file."""

from macn.model import Model, Shortcuts
from macn.networks.baselines import Baseline
from macn.networks.frozen_macn import FrozenMACN
from macn.networks.macn import MACN
from macn.networks.model_file import load_model, save_model
from macn.networks.precision import autocast, needs_fp16
from macn.networks.segmenter import Segmenter, class_logits

__all__ = [
    "MACN",
    "Baseline",
    "FrozenMACN",
    "Model",
    "Segmenter",
    "Shortcuts",
    "autocast",
    "class_logits",
    "load_model",
    "needs_fp16",
    "save_model",
]
