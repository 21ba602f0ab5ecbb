"""The tools that show and tidy the concept tree."""

from typing import Annotated

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import Field

from evogrove.engine.errors import UserError
from evogrove.server import results
from evogrove.server.call import Call
from evogrove.server.text import render
from evogrove.server.tools.arguments import RunId
from evogrove.server.views.interface import Reply

TREE_ROWS = 100
PAIRS = 5


async def get_concept_tree(
    context: Context,
    run_id: RunId,
    under: Annotated[str, Field(description="A concept's path, to see its branch alone.")] = "",
) -> CallToolResult:
    """Get the tree of concepts named so far, each with its utility (how much it helps), the
    uncertainty of that, and its count. Use it to see what to pursue, drop or test further."""
    run = await Call(context).workspace.run(run_id)
    if under.strip():
        [root] = run.guide.resolve([under]).paths
        rows = [row for row in run.guide.table() if f"{row.path}/".startswith(f"{root}/")]
        if not rows:
            raise UserError(f"The tree has no concept {root!r}. Leave `under` out to see them all.")
        total = len(rows)
        # A concept counts at least as often as any beneath it, so this keeps the ancestors.
        kept = {row.path for row in sorted(rows, key=lambda row: -row.count)[:TREE_ROWS]}
        rows = [row for row in rows if row.path in kept]
    else:
        rows, total = run.guide.table(TREE_ROWS), len(run.guide.tree)
    facts = results.ConceptTree(concepts=[results.Concept(**dict(r)) for r in rows], total=total)
    text = render("concept_tree", run=run, rows=rows, total=total, pairs=run.guide.pairs(PAIRS))
    return Reply(text, facts).result()


async def move_concept(
    context: Context,
    run_id: RunId,
    source: Annotated[str, Field(description="The concept's present path.")],
    destination: Annotated[
        str, Field(description="Its whole new path. If that exists already, the two are merged.")
    ],
) -> CallToolResult:
    """Rename or move a concept with all beneath it, or merge two that name one idea so that their
    evidence is pooled. A merge cannot be undone."""
    run = await Call(context).workspace.run(run_id)
    tree = run.guide.tree
    node = tree.check_move(source, destination)
    before = tree.paths[node]
    await run.move_concept(source, destination)
    after = tree.current(node)
    return Reply(
        f"{before} {'is now' if after == node else 'was merged into'} {tree.paths[after]}, and its "
        "old name still leads there. Next: call get_concept_tree, or get_parent to go on.",
        results.Confirmation(run_id=run.id),
    ).result()
