"""Read and write the record of a run's calls to models."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from evogrove.engine.store.queries import Store

Row = Mapping[str, Any]


class Exchanges:
    """One run's calls. Rows are mappings whose keys are the columns in schema.sql."""

    def __init__(self, store: Store, run: str) -> None:
        self._database = store.database
        self._run = run

    async def add(self, exchanges: Iterable[Row], endings: Iterable[Row]) -> None:
        async with self._database.transaction() as connection:
            for exchange in exchanges:
                text = exchange["system"]
                digest = hashlib.sha256(text.encode()).hexdigest()[:32]
                connection.execute(
                    "INSERT OR IGNORE INTO system_prompts VALUES (?, ?, ?)",
                    (self._run, digest, text),
                )
                connection.execute(
                    "INSERT INTO exchanges VALUES (:run, :parent_id, :role, :island, :model, "
                    ":input_tokens, :output_tokens, :cost, :seconds, :system, :problem, :prompt, "
                    ":reply)",
                    {**exchange, "run": self._run, "system": digest},
                )
            connection.executemany(
                "INSERT OR IGNORE INTO endings VALUES (:run, :parent_id, :ending, :score)",
                [{**ending, "run": self._run} for ending in endings],
            )

    async def _rows(self, sql: str, *values: Any) -> list[Row]:
        return [dict(row) for row in await self._database.scan(sql, self._run, *values)]

    async def of_step(self, parent_id: str) -> list[Row]:
        return await self._rows(
            "SELECT parent_id, role, island, model, input_tokens, output_tokens, cost, seconds, "
            "text AS system, problem, prompt, reply FROM exchanges JOIN system_prompts "
            "ON system_prompts.run = exchanges.run AND digest = system "
            "WHERE exchanges.run = ? AND parent_id = ? ORDER BY exchanges.rowid",
            parent_id,
        )

    async def totals(self) -> list[Row]:
        """Return totals by island, model and ending. A step that is open has the ending None."""
        return await self._rows(
            "SELECT island, model, ending, count(DISTINCT parent_id) FILTER (WHERE role != "
            "'summary') AS steps, sum(input_tokens) AS input_tokens, sum(output_tokens) AS "
            "output_tokens, total(cost) AS cost, count(cost) = count(*) AS priced, "
            "min(score) AS lowest, max(score) AS highest "
            "FROM exchanges LEFT JOIN endings USING (run, parent_id) WHERE run = ? "
            "GROUP BY island, model, ending"
        )

    async def open_steps(self) -> list[str]:
        rows = await self._rows(
            "SELECT parent_id FROM exchanges LEFT JOIN endings USING (run, parent_id) "
            "WHERE run = ? AND ending IS NULL AND role != 'summary' "
            "GROUP BY parent_id ORDER BY min(exchanges.rowid)"
        )
        return [row["parent_id"] for row in rows]
