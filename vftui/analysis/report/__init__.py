"""A run or a ranking as one HTML file, which opens offline and contacts nobody."""

from vftui.analysis.report.page import ranking_page, report_page

__all__ = ["ranking_page", "report_page"]
