"""This module supervises an unattended search until a limit or a signal ends it."""

import signal
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from evogrove.client.errors import LoopError
from evogrove.client.llm.providers import endpoints
from evogrove.client.session import Answer, Session
from evogrove.client.unattended.autopilot import search_alone
from evogrove.client.unattended.plan import LoopPlan, PlanFile
from evogrove.client.unattended.progress import Progress
from evogrove.server.results import Brief

if TYPE_CHECKING:
    from evogrove.client.unattended.loop import Team

GRACE_SECONDS = 15.0  # for work under way when the search ends
_TICK_SECONDS = 0.25
_SAVE_EVERY = 8  # ticks


def assemble(plan: LoopPlan, workspace: Path) -> "Team | None":
    """Return the team of the plan's models, or None if it names none."""
    if not endpoints(plan.settings):
        if plan.limits.tokens is not None or plan.limits.cost is not None:
            raise LoopError("--tokens and --cost limit a model. Add --model, or use --minutes.")
        return None
    # The providers' libraries are slow to import.
    from evogrove.client.unattended.loop import Team

    return Team(plan, workspace)


async def search(
    session: Session,
    brief: Answer[Brief],
    progress: Progress,
    team: "Team | None",
    plan_file: PlanFile,
) -> bool:
    """Search until a limit or a signal, and return whether it was a limit."""
    work: Callable[[], Awaitable[None]] = partial(search_alone, session, progress)
    if team:
        from evogrove.client.unattended.loop import ModelLoop

        loop = ModelLoop(session, brief, progress, team)
        await loop.restore()
        work = loop.run
    progress.plan.origins = progress.used() | progress.plan.origins
    ended = await _supervise(work, progress, plan_file)
    if progress.failure:
        raise progress.failure
    return ended


async def _supervise(
    work: Callable[[], Awaitable[None]], progress: Progress, plan_file: PlanFile
) -> bool:
    interrupted = False

    def save() -> None:
        progress.plan.minutes = progress.used()["minutes"]
        plan_file.write(progress.plan)

    async def listen() -> None:
        nonlocal interrupted
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async for _ in signals:
                if interrupted:
                    tasks.cancel_scope.cancel()
                interrupted = True
                progress.halt("interrupted")
                progress.notice = "Waiting for the work under way. Ctrl-C again leaves at once."

    async def watch() -> None:
        ticks = 0
        while not (interrupted or progress.should_abandon_calls()):
            await anyio.sleep(_TICK_SECONDS)
            if (ticks := ticks + 1) % _SAVE_EVERY == 0:
                save()
        await anyio.sleep(GRACE_SECONDS)
        tasks.cancel_scope.cancel()

    save()
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listen)
            tasks.start_soon(watch)
            with progress.halting_on_failure():
                await work()
            tasks.cancel_scope.cancel()
    finally:
        save()
    return not interrupted
