"""What is stored for each slide and for a cohort. Nothing here needs torch."""

from macn.results.cohort import check_cohort_table, write_cohort_table
from macn.results.folder import ResultFolder, assign_folders

__all__ = ["ResultFolder", "assign_folders", "check_cohort_table", "write_cohort_table"]
