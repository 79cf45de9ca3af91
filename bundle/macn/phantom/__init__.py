"""Synthetic Masson-stained needle biopsies of liver, whose labels and measurements are known exactly."""

from macn.phantom.biopsy import ARTERY, Biopsy, draw_biopsy, write_biopsy
from macn.phantom.plan import BiopsyPlan

__all__ = ["ARTERY", "Biopsy", "BiopsyPlan", "draw_biopsy", "write_biopsy"]
