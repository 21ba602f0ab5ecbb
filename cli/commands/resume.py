from typing import Any

import anyio
import click

from evogrove.cli.loop_options import Choices, loop_options
from evogrove.client.unattended.plan import LoopPlan, PlanFile


@click.command(
    epilog="The run keeps its models and what is left of its limits. A limit given here replaces "
    "the one of its kind, and counts from now."
)
@click.argument("run_id", metavar="RUN")
@loop_options
def resume(run_id: str, **rest: Any) -> None:
    """Go on with a run. If it is finished, start a new one from its best."""
    from evogrove.cli.searching import carry_out, open_session
    from evogrove.client.unattended.supervisor import assemble

    choices = Choices.of(rest)
    plan = choices.amend(PlanFile(choices.workspace, run_id).read())
    team = assemble(plan, choices.workspace)

    async def main() -> int:
        async with open_session(choices) as session:
            brief = await session.get_brief(run_id)
            if not brief.facts.finished:
                return await carry_out(session, brief, plan, team, choices)
            brief = await session.start_run(run_id, islands=brief.facts.islands, seed=plan.seed)
            # A limit of 0 was a way to finish the old run, and is no budget for the new one.
            zeros = {name: None for name in ("steps", "minutes") if not getattr(plan.limits, name)}
            limits = plan.limits.changed(zeros | choices.given)
            afresh = LoopPlan(settings=plan.settings, limits=limits, seed=plan.seed)
            return await carry_out(session, brief, afresh, team, choices)

    raise SystemExit(anyio.run(main))
