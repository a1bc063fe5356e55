"""One self-contained page for runs and submissions, and their tables and figures for a paper."""

from medtasks.report.page import write_report
from medtasks.report.tables import paper_table

__all__ = ["paper_table", "write_report"]
