"""This module keeps language models at work on a run's islands."""

import random
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from evogrove.client.errors import Halted, LoopError
from evogrove.client.llm.models import LanguageModel
from evogrove.client.llm.prompts import Prompts
from evogrove.client.llm.providers import endpoints
from evogrove.client.session import Answer, Session
from evogrove.client.unattended.account import Account
from evogrove.client.unattended.autopilot import fill_time
from evogrove.client.unattended.conversation import Conversation
from evogrove.client.unattended.ensemble import Bandit
from evogrove.client.unattended.forest_loop import ForestLoop
from evogrove.client.unattended.plan import LoopPlan
from evogrove.client.unattended.program_loop import ProgramLoop
from evogrove.client.unattended.progress import Progress
from evogrove.server.results import Brief
from evogrove.server.results.exchanges import SUMMARY, Exchange


class Team:
    """A team holds the models and prompts. Building it checks them before a run is created."""

    def __init__(self, plan: LoopPlan, workspace: Path) -> None:
        settings = plan.settings
        self.models = {each.label: LanguageModel(each, settings) for each in endpoints(settings)}
        self.prompts = Prompts([*filter(None, [settings.prompts]), workspace / "prompts"])
        self.unpriced = [label for label, model in self.models.items() if not model.priced]
        if self.unpriced and plan.limits.cost is not None:
            raise LoopError(
                f"--cost cannot be kept, as {self.unpriced[0]} has no known price. Add --price "
                f"{self.unpriced[0]}=IN,OUT in dollars per million tokens, or use --tokens."
            )


class ModelLoop:
    def __init__(
        self, session: Session, brief: Answer[Brief], progress: Progress, team: Team
    ) -> None:
        self._session = session
        self._brief = brief
        self._progress = progress
        self._team = team
        progress.unpriced = bool(team.unpriced)
        self._bandit = Bandit(team.models, random.Random(progress.plan.seed))
        self._account = Account(session, progress, self._bandit, by_money=not team.unpriced)
        self._open: list[list[Exchange]] = []
        self._busy: Counter[int] = Counter()  # steps under way on each island

    async def restore(self) -> None:
        self._open = await self._account.restore()

    def _step(
        self, parent_id: str, island: int, exchanges: Sequence[Exchange] = ()
    ) -> Conversation:
        models = self._team.models
        model = models.get(exchanges[0].model) if exchanges else None
        return Conversation(
            parent_id,
            island,
            model or models[self._bandit.choose()],
            self._team.prompts,
            self._account,
            self._progress,
            list(exchanges),
        )

    async def run(self) -> None:
        progress, settings = self._progress, self._progress.plan.settings
        kind: ProgramLoop | ForestLoop
        try:
            async with anyio.create_task_group() as background:
                over = anyio.Event()
                if progress.brief.kind == "forest":
                    kind = ForestLoop(self._session, self._brief, background)
                    if settings.fill:
                        background.start_soon(fill_time, self._session, progress, over)
                    await self._summarise(kind)
                else:
                    kind = ProgramLoop(self._session, self._brief)
                async with anyio.create_task_group() as workers:
                    least = max(progress.brief.islands, kind.least_parallel)
                    for _ in range(settings.parallel or least):
                        workers.start_soon(self._work, kind)
                over.set()
        finally:
            with progress.halting_on_failure():
                await self._account.write()

    async def _summarise(self, forest: ForestLoop) -> None:
        if self._open or self._progress.may_begin():
            with suppress(Halted), self._progress.halting_on_failure():
                step = self._step(SUMMARY, 0, await self._account.exchanges(SUMMARY))
                await forest.summarise(step)

    async def _work(self, kind: ProgramLoop | ForestLoop) -> None:
        """Replay unfinished steps, then make new ones on any island. No worker waits."""
        progress = self._progress
        with progress.halting_on_failure():
            while self._open:
                exchanges = self._open.pop(0)
                step = self._step(exchanges[0].parent_id, exchanges[0].island, exchanges)
                with suppress(Halted):
                    await kind.advance(step, None)
            while progress.may_begin():
                await self._advance(kind)

    async def _advance(self, kind: ProgramLoop | ForestLoop) -> None:
        progress, busy = self._progress, self._busy
        tallies = progress.islands
        island = min(range(len(tallies)), key=lambda each: (busy[each], tallies[each].steps))
        busy[island] += 1
        progress.steps += 1
        parent = await self._session.get_parent(progress.brief.run_id, island)
        step = self._step(parent.facts.parent_id, island)
        try:
            await kind.advance(step, parent)
        except Halted:
            pass
        finally:
            busy[island] -= 1
            progress.steps -= not step.exchanges
