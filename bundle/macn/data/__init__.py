"""From a manifest to training pairs."""

from macn.data.augment import RandomScanner, RandomStain, RandomTwoColours, RandomView
from macn.data.case import GAP, UNLABELLED, Case, data_fingerprint, load_cases
from macn.data.dataset import PairDataset
from macn.data.drawing import RandomStructures
from macn.data.sampling import PointSampler
from macn.data.split import Split, split_cases

__all__ = [
    "GAP",
    "UNLABELLED",
    "Case",
    "PairDataset",
    "PointSampler",
    "RandomScanner",
    "RandomStain",
    "RandomStructures",
    "RandomTwoColours",
    "RandomView",
    "Split",
    "data_fingerprint",
    "load_cases",
    "split_cases",
]
