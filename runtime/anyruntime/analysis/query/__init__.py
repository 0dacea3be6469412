"""Filters and pipelines over the store, compiled to parameterized, read-only SQL.

SQLite scans, groups, sorts and limits. A value travels through it as JSON text, with NULL for a
field that is absent, and what a value means is left to functions of ours: SQLite's own JSON
functions round large numbers, cut strings at a NUL and cannot name every key.
"""

from anyruntime.analysis.query.execution import run_query
from anyruntime.analysis.query.statement import QueryError

__all__ = ["QueryError", "run_query"]
