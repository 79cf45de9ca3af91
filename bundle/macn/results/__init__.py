"""What is stored for each slide and for a cohort. Nothing here needs torch."""

from macn.results.books import Books, books_lock
from macn.results.cohort import check_cohort_tables, write_cohort_tables
from macn.results.entry import read_entry
from macn.results.folder import ResultFolder
from macn.results.stored import StoredReview, load_findings, load_review, review_digest, save_findings, save_review

__all__ = [
    "Books",
    "ResultFolder",
    "StoredReview",
    "books_lock",
    "check_cohort_tables",
    "load_findings",
    "load_review",
    "read_entry",
    "review_digest",
    "save_findings",
    "save_review",
    "write_cohort_tables",
]
