"""The pages that a pathologist sees: the report of a case, and the list of a cohort."""

from macn.report.page import render, report_html

__all__ = ["render", "report_html"]
