"""The tools with which a loop keeps the record of its calls to models."""

from typing import Annotated

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import Field, ValidationError

from evogrove.engine.errors import UserError
from evogrove.engine.store.exchanges import Exchanges
from evogrove.server.call import Call
from evogrove.server.results import Confirmation
from evogrove.server.results.exchanges import Entries, Ledger
from evogrove.server.text import render
from evogrove.server.tools.arguments import RunId
from evogrove.server.views.interface import Reply


async def record_exchanges(
    context: Context,
    run_id: RunId,
    entries: Annotated[str, Field(description="JSON with `exchanges` and `endings`.")],
) -> CallToolResult:
    """For scripts that call a model; a chat has no use for it. Store prompts and replies."""
    run = await Call(context).workspace.run(run_id)
    try:
        given = Entries.model_validate_json(entries)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, ("entries", *problem["loc"])))
        raise UserError(f"{where:.200}: {problem['msg']}. Nothing was stored.") from error
    for exchange in given.exchanges:
        run.check_island(exchange.island)
    await Exchanges(run.store, run.id).add(map(dict, given.exchanges), map(dict, given.endings))
    return Reply("Stored. Next: go on with the step.", Confirmation(run_id=run.id)).result()


async def get_exchanges(
    context: Context,
    run_id: RunId,
    parent_id: Annotated[str, Field(description="A step, to read its prompts and replies.")] = "",
) -> CallToolResult:
    """Get the tokens and money that `evogrove run` spent on a run."""
    run = await Call(context).workspace.run(run_id)
    stored = Exchanges(run.store, run.id)
    if parent_id := parent_id.strip():
        ledger = Ledger.model_validate({"exchanges": await stored.of_step(parent_id)})
    else:
        facts = {"totals": await stored.totals(), "open_steps": await stored.open_steps()}
        ledger = Ledger.model_validate(facts)
    return Reply(render("exchanges", run=run, ledger=ledger), ledger).result()
