"""Every read and write of the store."""

import json
import sqlite3
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from evogrove.engine.store.database import Database, open_database
from evogrove.engine.store.records import (
    Draw,
    Event,
    Move,
    Pending,
    Proposal,
    RunRecord,
    Settled,
    Setup,
    StoredOutcome,
    Submission,
)

DATABASE_NAME = "evogrove.db"
_FIRST_PAGE = 8  # a server that keeps up needs no more
_PAGE = 256
_RUNS = """SELECT *, (SELECT max(score) FROM submissions WHERE run = runs.id AND kept) AS best_score
           FROM runs"""


def _run(row: sqlite3.Row) -> RunRecord:
    setup, result = Setup.model_validate_json(row["setup"]), json.loads(row["result"] or "null")
    return RunRecord.model_validate({**row, "setup": setup, "result": result})


def _submission(row: sqlite3.Row) -> Submission:
    outcome = row["outcome"] and StoredOutcome.model_validate_json(row["outcome"])
    return (Settled if outcome else Submission)(
        number=row["number"],
        proposal=Proposal.model_validate_json(row["proposal"]),
        outcome=outcome,
        created=row["created"],
        settled=row["settled"],
    )


def _event(row: sqlite3.Row) -> Event:
    if row["draw"]:
        return Draw.model_validate_json(row["draw"])
    if row["move"]:
        return Move.model_validate_json(row["move"])
    if not isinstance(submission := _submission(row), Settled):
        raise ValueError("the log names a submission that has no outcome")
    return submission


class Transaction:
    """The writes to the store, which are committed together or not at all."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def _execute(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        return self._connection.execute(sql, values).fetchall()

    async def add_run(self, run: RunRecord) -> None:
        self._execute(
            "INSERT INTO runs (id, kind, task, islands, seed, setup, created) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(run.id, run.kind, run.task, run.islands, run.seed),
            *(run.setup.model_dump_json(), run.created),
        )

    async def delete_run(self, run: str) -> None:
        """Remove a run and all that refers to it, keeping only that it opened its holdout."""
        self._execute(
            "INSERT INTO deleted_openings SELECT json_extract(setup, '$.holdout') FROM runs "
            "WHERE id = ? AND result IS NOT NULL AND json_extract(setup, '$.holdout') != ''",
            run,
        )
        self._execute("DELETE FROM runs WHERE id = ?", run)

    async def add_submission(self, run: str, proposal: Proposal, owner: str) -> int:
        """Add pending work and return its number. A run's first is number 0."""
        [(number,)] = self._execute(
            "INSERT INTO submissions (run, number, role, lane, key, owner, created, proposal) "
            "SELECT ?, coalesce(max(number) + 1, 0), ?, ?, ?, ?, ?, ? "
            "FROM submissions WHERE run = ? RETURNING number",
            *(run, proposal.role, proposal.lane, proposal.key, owner, time.time()),
            *(proposal.model_dump_json(), run),
        )
        if proposal.role == "finish":
            self._execute("UPDATE runs SET closed = 1 WHERE id = ?", run)
        return number

    async def settle(self, work: Pending, outcome: StoredOutcome) -> None:
        """Record the outcome of work, unless it already has one."""
        run, number = work.run, work.number
        keeps_key = work.role != "job" and not (outcome.error or outcome.releases_key)
        if not self._execute(
            "UPDATE submissions SET status = ?, score = ?, kept = ?, outcome = ?, settled = ?, "
            "key = CASE WHEN ? THEN key END "
            "WHERE run = ? AND number = ? AND status = 'pending' RETURNING number",
            *(outcome.status, outcome.score, outcome.kept, outcome.model_dump_json(), time.time()),
            *(keeps_key, run, number),
        ):
            return
        await self._log(run, "submission", number)
        for revised, score in outcome.revised.items():
            self._execute(
                "UPDATE submissions SET score = ?, kept = 1 WHERE run = ? AND number = ?",
                *(score, run, revised),
            )
        if outcome.state is not None:
            self._execute("INSERT INTO states VALUES (?, ?, ?)", run, number, outcome.state)
        for dropped in outcome.drop_states:
            self._execute("DELETE FROM states WHERE run = ? AND number = ?", run, dropped)
        if work.role == "step":
            self._execute("UPDATE runs SET steps = steps + 1 WHERE id = ?", run)
        elif work.role == "finish" and not outcome.error:
            result = json.dumps(outcome.detail)
            self._execute("UPDATE runs SET result = ? WHERE id = ?", result, run)

    async def add_draw(self, run: str, draw: Draw) -> int:
        return await self._log(run, "draw", draw.model_dump_json())

    async def add_move(self, run: str, move: Move) -> int:
        return await self._log(run, "move", move.model_dump_json())

    async def _log(self, run: str, column: str, value: int | str) -> int:
        [(position,)] = self._execute(
            f"INSERT INTO log (run, position, {column}) "
            "SELECT ?, coalesce(max(position) + 1, 0), ? FROM log WHERE run = ? RETURNING position",
            *(run, value, run),
        )
        return position

    async def set_memorandum(self, run: str, island: int, text: str) -> None:
        self._execute("INSERT OR REPLACE INTO memoranda VALUES (?, ?, ?)", run, island, text)

    async def take_over(self, work: Pending, owner: str) -> Pending | None:
        """Become the owner of work, unless another server was quicker."""
        taken = work._replace(owner=owner, crashes=work.crashes + (work.owner is not None))
        changed = self._execute(
            "UPDATE submissions SET owner = ?, crashes = ? WHERE run = ? AND number = ? "
            "AND status = 'pending' AND owner IS ? AND crashes = ? RETURNING number",
            *(owner, taken.crashes, work.run, work.number, work.owner, work.crashes),
        )
        return taken if changed else None

    async def release(self, owner: str) -> None:
        """Leave a server's pending work to the next one, with no crash counted."""
        self._execute(
            "UPDATE submissions SET owner = NULL WHERE status = 'pending' AND owner = ?", owner
        )


class Store:
    """The reads of the store, which see only what is committed. `transaction` gives the writes."""

    def __init__(self, folder: Path, database: Database) -> None:
        self.folder = folder
        self.database = database

    def run_folder(self, run: str) -> Path:
        return self.folder / "runs" / run

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with self.database.transaction() as connection:
            yield Transaction(connection)

    async def _value(self, sql: str, *values: Any) -> Any:
        rows = await self.database.read(sql, *values)
        return rows[0][0] if rows else None

    async def runs(self, limit: int = -1) -> list[RunRecord]:
        """Return the runs, newest first."""
        rows = await self.database.scan(f"{_RUNS} ORDER BY rowid DESC LIMIT ?", limit)
        with self.database.parsing():
            return [_run(row) for row in rows]

    async def run(self, run: str) -> RunRecord | None:
        rows = await self.database.read(f"{_RUNS} WHERE id = ?", run)
        with self.database.parsing():
            return _run(rows[0]) if rows else None

    async def has_run(self, run: str) -> bool:
        return bool(await self._value("SELECT 1 FROM runs WHERE id = ?", run))

    async def is_closed(self, run: str) -> bool:
        return bool(await self._value("SELECT closed FROM runs WHERE id = ?", run))

    async def times_opened(self, holdout: str) -> int:
        """Count the finished runs that have scored this holdout, including deleted ones."""
        return await self._value(
            "SELECT count(*) + (SELECT count(*) FROM deleted_openings WHERE holdout = ?) FROM runs "
            "WHERE result IS NOT NULL AND json_extract(setup, '$.holdout') = ?",
            *(holdout, holdout),
        )

    async def submission(self, run: str, number: int) -> Submission | None:
        rows = await self.database.read(
            "SELECT * FROM submissions WHERE run = ? AND number = ?", run, number
        )
        with self.database.parsing():
            return _submission(rows[0]) if rows else None

    async def number_with_key(self, run: str, key: str | None) -> int | None:
        return await self._value(
            "SELECT number FROM submissions WHERE run = ? AND key = ?", run, key
        )

    async def pending(self) -> list[Pending]:
        """Return the pending work of all runs, with each run's in the order submitted."""
        rows = await self.database.read(
            "SELECT run, number, role, lane, owner, crashes FROM submissions "
            "WHERE status = 'pending' ORDER BY run, number"
        )
        return [Pending(*row) for row in rows]

    async def count_pending(self, run: str) -> int:
        return await self._value(
            "SELECT count(*) FROM submissions INDEXED BY pending_submissions "
            "WHERE status = 'pending' AND run = ?",
            run,
        )

    async def state(self, run: str, number: int) -> bytes | None:
        return await self._value(
            "SELECT state FROM states WHERE run = ? AND number = ?", run, number
        )

    async def memorandum(self, run: str, island: int) -> str:
        sql = "SELECT text FROM memoranda WHERE run = ? AND island = ?"
        return await self._value(sql, run, island) or ""

    async def draw(self, run: str, position: int) -> Draw | None:
        sql = "SELECT draw FROM log WHERE run = ? AND position = ?"
        text = await self._value(sql, run, position)
        with self.database.parsing():
            return Draw.model_validate_json(text) if text else None

    async def events(self, run: str, start: int) -> AsyncIterator[Event]:
        """Yield a run's log from position `start` on. Positions count from 0 and have no gaps."""
        read, page = self.database.read, _FIRST_PAGE
        while True:
            rows = await read(
                "SELECT * FROM log LEFT JOIN submissions "
                "ON submissions.run = log.run AND number = submission "
                "WHERE log.run = ? AND position >= ? ORDER BY position LIMIT ?",
                *(run, start, page),
            )
            with self.database.parsing():
                events = [_event(row) for row in rows]
            for event in events:
                yield event
            if len(rows) < page:
                return
            start, read, page = start + page, self.database.scan, _PAGE

    async def scores(self, run: str) -> list[tuple[float | None, bool]]:
        """Return the score of the seed and each step, and whether it was kept, as they settled."""
        rows = await self.database.scan(
            "SELECT score, kept FROM log JOIN submissions "
            "ON submissions.run = log.run AND number = submission "
            "WHERE log.run = ? AND role IN ('seed', 'step') ORDER BY position",
            run,
        )
        return [(score, bool(kept)) for score, kept in rows]


@asynccontextmanager
async def open_store(folder: Path) -> AsyncIterator[Store]:
    """Open the store of the workspace in `folder`, creating both if need be."""
    async with open_database(folder / DATABASE_NAME) as database:
        yield Store(folder, database)
