"""The results database, in SQLite or PostgreSQL."""

from bench.store.failures import NoResults
from bench.store.queries import RunSummary
from bench.store.store import RunName, Store, open_store, why_unwritable
from bench.store.writer import RunWriter

__all__ = ["NoResults", "RunName", "RunSummary", "RunWriter", "Store", "open_store", "why_unwritable"]
