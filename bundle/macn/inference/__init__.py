"""Tiling, running the networks, and deciding on the objects in their output."""

from macn.inference.inferer import SlideInferer
from macn.inference.objects import ObjectFinder, find_objects
from macn.inference.prediction import Prediction

__all__ = ["ObjectFinder", "Prediction", "SlideInferer", "find_objects"]
