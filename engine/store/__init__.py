"""The workspace's SQLite database: `Store` reads it, and its transactions write the records."""

from evogrove.engine.store.database import StoreError
from evogrove.engine.store.queries import Store, open_store
from evogrove.engine.store.records import (
    Draw,
    Move,
    Pending,
    Proposal,
    RunRecord,
    Settled,
    Setup,
    StoredOutcome,
    Submission,
)

__all__ = [
    "Draw",
    "Move",
    "Pending",
    "Proposal",
    "RunRecord",
    "Settled",
    "Setup",
    "Store",
    "StoreError",
    "StoredOutcome",
    "Submission",
    "open_store",
]
