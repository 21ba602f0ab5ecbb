"""This module records a loop's steps on the server, in the display and in the bandit."""

from collections.abc import Sequence

import anyio

from evogrove.client.session import Session
from evogrove.client.unattended.ensemble import REWARDS, Bandit
from evogrove.client.unattended.progress import Progress
from evogrove.server.results import Confirmation
from evogrove.server.results.exchanges import Ending, Entries, Exchange, Ledger, Total

_WRITE_SECONDS = 60


class Account:
    """An account tracks spending. The bandit is told dollars if `by_money`, and else tokens."""

    def __init__(
        self, session: Session, progress: Progress, bandit: Bandit, by_money: bool
    ) -> None:
        self._session = session
        self._progress = progress
        self._bandit = bandit
        self._by_money = by_money
        self._run_id = progress.brief.run_id
        self._endings: list[Ending] = []

    async def restore(self) -> list[list[Exchange]]:
        """Load the run's totals so far, and return the exchanges of each unfinished step."""
        ledger = (await self._session.call("get_exchanges", Ledger, run_id=self._run_id)).facts
        self._progress.steps = sum(total.steps for total in ledger.totals)
        by_model: dict[str, list[Total]] = {}
        for total in ledger.totals:
            tokens = total.input_tokens + total.output_tokens
            self._progress.spend(total.island, tokens, total.cost, total.priced)
            if total.ending:
                self._progress.end(total.island, total.ending, total.steps, total.lowest)
                self._progress.end(total.island, total.ending, 0, total.highest)
                by_model.setdefault(total.model, []).append(total)
        for model, totals in by_model.items():
            self._bandit.observe(
                model,
                sum(total.steps for total in totals),
                sum(total.steps * REWARDS.get(total.ending or "", 0) for total in totals),
                self._spent(totals),
            )
        return [await self.exchanges(parent_id) for parent_id in ledger.open_steps]

    async def exchanges(self, parent_id: str) -> list[Exchange]:
        answer = await self._session.call(
            "get_exchanges", Ledger, run_id=self._run_id, parent_id=parent_id
        )
        return answer.facts.exchanges

    def _spent(self, items: Sequence[Exchange | Total]) -> float:
        if self._by_money:
            return sum(item.cost or 0 for item in items)
        return sum(item.input_tokens + item.output_tokens for item in items)

    async def record(self, exchange: Exchange) -> None:
        tokens = exchange.input_tokens + exchange.output_tokens
        self._progress.spend(exchange.island, tokens, exchange.cost or 0, exchange.cost is not None)
        await self.write(exchange)

    def count(self, ending: Ending, exchanges: Sequence[Exchange]) -> None:
        self._progress.end(exchanges[0].island, ending.ending, 1, ending.score)
        reward = REWARDS.get(ending.ending, 0)
        self._bandit.observe(exchanges[0].model, 1, reward, self._spent(exchanges))

    def close(self, ending: Ending) -> None:
        """Queue a step's ending for the next write. Without that write, `resume` replays it."""
        self._endings.append(ending)

    async def write(self, *exchanges: Exchange) -> None:
        """Send the exchanges and queued endings even if cancelled, since replies are paid for."""
        entries, self._endings = Entries(exchanges=list(exchanges), endings=self._endings), []
        if entries.exchanges or entries.endings:
            with anyio.move_on_after(_WRITE_SECONDS, shield=True):
                await self._session.call(
                    "record_exchanges",
                    Confirmation,
                    run_id=self._run_id,
                    entries=entries.model_dump_json(),
                )
