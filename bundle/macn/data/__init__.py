"""From a manifest to training pairs."""

from macn.data.augment import RandomDirt, RandomScanner, RandomStain, RandomTwoColours, RandomView
from macn.data.case import GAP, UNLABELLED, Case, classes_to_learn, data_fingerprint, labels_fingerprint, load_cases
from macn.data.dataset import PairDataset
from macn.data.drawing import RandomStructures
from macn.data.history import History
from macn.data.masson import RandomMasson
from macn.data.patch import Patch
from macn.data.sampling import PointSampler
from macn.data.split import Split, split_cases

__all__ = [
    "GAP",
    "UNLABELLED",
    "Case",
    "History",
    "PairDataset",
    "Patch",
    "PointSampler",
    "RandomDirt",
    "RandomMasson",
    "RandomScanner",
    "RandomStain",
    "RandomStructures",
    "RandomTwoColours",
    "RandomView",
    "Split",
    "classes_to_learn",
    "data_fingerprint",
    "labels_fingerprint",
    "load_cases",
    "split_cases",
]
