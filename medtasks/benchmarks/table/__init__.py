"""A task that one YAML file declares on a user's own table."""

from medtasks.benchmarks.table.hooks import Table

__all__ = ["Table"]
