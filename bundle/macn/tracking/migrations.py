"""Reading evaluations of an earlier format as those of today's."""

from typing import Any

from macn.metrics import TractAgreement


def migrated_evaluation(result: dict[str, Any]) -> dict[str, Any]:
    """Version 1 scored one class, whose scores are at the top level in every version."""
    if result["format_version"] > 1:
        return result
    return {**result, "counts_f1": None, "tract_agreement": TractAgreement().scores(), "classes": {}, "labels": None}
