"""Object, pixel and boundary scores, pooled over everything that was labelled."""

from macn.metrics.compare import Truth, compare
from macn.metrics.counts import AreaCounts, ObjectCounts, TractAgreement, pool
from macn.metrics.matching import Matching, match

__all__ = ["AreaCounts", "Matching", "ObjectCounts", "TractAgreement", "Truth", "compare", "match", "pool"]
