"""What is stored for each slide and for a cohort. Nothing here needs torch."""

from macn.results.books import Books, books_lock
from macn.results.cohort import check_cohort_tables, write_cohort_tables
from macn.results.entry import read_entry
from macn.results.folder import ResultFolder
from macn.results.reviews import CorrectionStore, review_lock
from macn.results.stored import load_findings, save_findings

__all__ = [
    "Books",
    "CorrectionStore",
    "ResultFolder",
    "books_lock",
    "check_cohort_tables",
    "load_findings",
    "read_entry",
    "review_lock",
    "save_findings",
    "write_cohort_tables",
]
