"""Moved to `medtasks.runs.task_run`. This module goes once its importers have followed."""

from medtasks.runs.task_run import CARRIER, ReplyRecord, TaskRecord, carried, item_to_doc

__all__ = ["CARRIER", "ReplyRecord", "TaskRecord", "carried", "item_to_doc"]
