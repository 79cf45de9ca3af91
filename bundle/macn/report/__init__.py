"""The pages that a pathologist sees: the report, and the review."""

from macn.report.page import render, report_html

__all__ = ["render", "report_html"]
