"""TEMP: forwards to runs.assessment while callers move."""

from medtasks.runs.assessment import number, span, summary

__all__ = ["number", "span", "summary"]
