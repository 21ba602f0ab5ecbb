"""The tools. Each parses, calls the engine and renders; its docstring is its description."""

from evogrove.server.tools import (
    concepts,
    deletion,
    exchanges,
    forests,
    pictures,
    programs,
    runs,
    steps,
    tasks,
)
from evogrove.server.tools.entry import ToolSpec

TOOLS = (
    ToolSpec(runs.list_tasks, "List tasks and runs", read_only=True),
    *tasks.TOOLS,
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
    *pictures.TOOLS,
    *exchanges.TOOLS,
    ToolSpec(runs.finish_run, "Finish a run", idempotent=True, destructive=True),
    ToolSpec(deletion.delete_run, "Delete a run", idempotent=True, destructive=True),
)
