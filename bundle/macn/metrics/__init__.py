"""Pixel, object and boundary scores, pooled over everything that was labelled."""

from macn.metrics.compare import Truth, compare, found_among
from macn.metrics.counts import Counts, pool

__all__ = ["Counts", "Truth", "compare", "found_among", "pool"]
