"""The view of each kind of run."""

from typing import TypeVar

from evogrove.engine.errors import UserError
from evogrove.engine.runs.run import Run
from evogrove.engine.runs.search import Search
from evogrove.server.views.forest import ForestView
from evogrove.server.views.interface import View
from evogrove.server.views.programs import ProgramView

VIEWS: dict[str, View] = {"program": ProgramView(), "forest": ForestView()}

Kind = TypeVar("Kind", bound=Search)


def view_of(run: Run) -> View:
    return VIEWS[run.record.kind]


def search_of(run: Run, kind: type[Kind], tool: str) -> Kind:
    """Return the run's search, for a tool that serves one kind of run only."""
    if not isinstance(run.search, kind):
        raise UserError(
            f"{run.id} is a {run.record.kind} run, which {tool} does not serve. "
            f"Use {view_of(run).submit_tool}."
        )
    return run.search
