"""What is stored for each slide and for a cohort. Nothing here needs torch."""

from macn.results.cohort import check_cohort_tables, write_cohort_tables
from macn.results.folder import ResultFolder, assign_folders
from macn.results.stored import load_decisions, load_findings, review_digest, save_decisions, save_findings

__all__ = [
    "ResultFolder",
    "assign_folders",
    "check_cohort_tables",
    "load_decisions",
    "load_findings",
    "review_digest",
    "save_decisions",
    "save_findings",
    "write_cohort_tables",
]
