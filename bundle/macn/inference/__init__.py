"""Tiling, running the network and joining its output into objects."""

from macn.inference.inferer import SlideInferer
from macn.inference.objects import find_objects, find_structures
from macn.inference.probabilities import Probabilities

__all__ = ["Probabilities", "SlideInferer", "find_objects", "find_structures"]
