"""The tools. Each parses, calls the engine and renders; its docstring is its description."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from mcp.types import CallToolResult

from evogrove.server.tools import (
    concepts,
    exchanges,
    forests,
    pictures,
    programs,
    runs,
    steps,
    tasks,
)


@dataclass(frozen=True)
class ToolSpec:
    function: Callable[..., Awaitable[CallToolResult]]
    title: str
    read_only: bool = False
    idempotent: bool = False
    destructive: bool = False


TOOLS = (
    ToolSpec(runs.list_tasks, "List tasks and runs", read_only=True),
    ToolSpec(tasks.create_task, "Create a program task", idempotent=True, destructive=True),
    ToolSpec(runs.start_run, "Start a run"),
    ToolSpec(runs.get_brief, "Read a run's brief", read_only=True),
    ToolSpec(steps.get_parent, "Draw what to build on"),
    ToolSpec(programs.submit_program, "Submit a program", idempotent=True),
    ToolSpec(forests.submit_yaml_mutation, "Submit a mutation", idempotent=True),
    ToolSpec(forests.auto_search, "Let the built-in proposer search"),
    ToolSpec(steps.get_submission, "Read a submission", read_only=True),
    ToolSpec(steps.get_toon_report, "Read the diagnostics", read_only=True),
    ToolSpec(steps.update_memorandum, "Rewrite the memorandum", idempotent=True, destructive=True),
    ToolSpec(concepts.get_concept_tree, "Read the concept tree", read_only=True),
    ToolSpec(concepts.move_concept, "Move or merge a concept", destructive=True),
    ToolSpec(pictures.get_picture, "See a picture of a run", read_only=True),
    ToolSpec(exchanges.record_exchanges, "Store a loop's calls to a model"),
    ToolSpec(exchanges.get_exchanges, "Read a loop's calls to a model", read_only=True),
    ToolSpec(runs.finish_run, "Finish a run", idempotent=True, destructive=True),
    ToolSpec(runs.delete_run, "Delete a run", idempotent=True, destructive=True),
)
