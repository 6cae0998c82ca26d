"""Pages that a clinical lead can read and sign.

A result becomes a plain summary, the summary becomes charts, and both fill a page.
"""

from abstain.report.making import audit_report, comparison_report, fit_report, monitor_report, refusal_report
from abstain.report.page import Report

__all__ = ["Report", "audit_report", "comparison_report", "fit_report", "monitor_report", "refusal_report"]
