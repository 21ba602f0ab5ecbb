"""The tools that serve forest runs only."""

from typing import Annotated

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import Field

from evogrove.engine.runs.details import JobLimits
from evogrove.engine.runs.forest_search import ForestSearch, job_proposal
from evogrove.server.call import Call
from evogrove.server.tools.arguments import Island, RunId, Summary
from evogrove.server.views.kinds import search_of


async def submit_yaml_mutation(
    context: Context,
    run_id: RunId,
    mutation: Annotated[
        str,
        Field(
            description="YAML with any of `add` (node: list of quoted lambdas), `remove` (list of "
            "ids) and `globals` (name: starting tensor). For example:\nadd:\n  output:\n"
            "    - \"lambda input: input['age'].log()\"\nremove: [output_3]"
        ),
    ],
    island: Island = 0,
    parent_id: Annotated[
        str, Field(description="The parent_id that get_parent gave, if you called it.")
    ] = "",
    concepts: Annotated[
        list[str],
        Field(
            description="The ideas that this mutation tries, each a path from general to "
            "specific, such as interaction/ratio. They are credited with its gain."
        ),
    ] = [],  # noqa: B006 (the schema shows this default, and pydantic copies it)
    summary: Summary = "",
) -> CallToolResult:
    """Submit a mutation of an island's graph, to be cross-validated. Send many ideas at once:
    those that help are kept. The status is `accepted`, `salvaged` (part was kept), `rejected`
    (nothing helped), `failed` (nothing ran) or `pending` (call get_submission), with the fate of
    each alternative."""
    call = Call(context)
    run = await call.workspace.run(run_id)
    search = search_of(run, ForestSearch, "submit_yaml_mutation")
    proposal = await search.propose(mutation, island, parent_id, concepts, summary)
    return (await call.submit(run, proposal)).result()


async def auto_search(
    context: Context,
    run_id: RunId,
    steps: Annotated[int, Field(ge=0, description="Mutations to try; 0 is no limit.")] = 0,
    minutes: Annotated[
        float, Field(ge=0, le=10_080, description="Time to work for; 0 is no limit.")
    ] = 1,
    finish_within: Annotated[
        float, Field(ge=0, le=10_080, description="Minutes by which finish_run must be done too.")
    ] = 0,
    patience: Annotated[
        int, Field(ge=0, description="Stop after this many rejections in a row.")
    ] = 0,
) -> CallToolResult:
    """Let the built-in proposer mutate a forest run's graphs until either limit, and get what it
    found. It tries generic features (splines, products, kernels, rules, statistics of series) and
    needs no model. You can build on its graph, and it on yours."""
    call = Call(context)
    run = await call.workspace.run(run_id)
    search_of(run, ForestSearch, "auto_search")
    limits = JobLimits(steps=steps, minutes=minutes, finish_within=finish_within, patience=patience)
    return (await call.submit(run, job_proposal(limits))).result()
