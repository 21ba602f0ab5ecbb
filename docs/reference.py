"""Write reference.md from the code's own declarations. `make reference` runs this."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args, get_type_hints

import click
from pydantic import BaseModel

from evogrove.cli.main import main
from evogrove.client.session import Session
from evogrove.engine.concepts import SelectionSettings
from evogrove.engine.forest.settings import ForestSettings
from evogrove.engine.lab.worlds import World
from evogrove.engine.programs.settings import ProgramSettings
from evogrove.engine.programs.task.taskfile import OVERRIDABLE, TaskFile
from evogrove.server.app import declare
from evogrove.server.results import Result
from evogrove.server.tools import TOOLS, ToolSpec
from evogrove.tasks.data.settings import DataSettings

PAGE = Path(__file__).with_suffix(".md")

_SETTINGS: dict[str, tuple[type[BaseModel], str]] = {
    "Selection": (SelectionSettings, "In the `options` of any run."),
    "Program runs": (
        ProgramSettings,
        "In `options`, beside the task's parameters and these keys of its task.yaml: "
        f"{', '.join(f'`{name}`' for name in OVERRIDABLE)}.",
    ),
    "Forest runs": (ForestSettings, "In `options`."),
    "Data": (DataSettings, "In the `options` of a forest run. See [data.md](data.md)."),
    "task.yaml": (TaskFile, "See [tasks.md](tasks.md)."),
    "Synthetic worlds": (World, "For `evogrove lab`."),
}
_TYPES = {"string": "text", "boolean": "true or false", "array": "list", "object": "mapping"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def _prose(text: str) -> str:
    """One line, in which only code spans are markup."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"([<*$])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    if rows := list(rows):
        lines = [header, ["---"] * len(header), *rows]
        cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
        yield "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _values(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(_values(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    kind = schema.get("type", "object")
    bounds = [f"{sign} {schema[key]:.10g}" for key, sign in _BOUNDS.items() if key in schema]
    return f"{_TYPES.get(kind, kind)} {', '.join(bounds)}".strip()


def _fields(schema: dict[str, Any]) -> Iterator[str]:
    def default(name: str, field: dict[str, Any]) -> str:
        if name in schema.get("required", ()):
            return "required"
        value = field.get("default")
        return "" if value in (None, "", [], {}) else "`" + json.dumps(value).strip('"') + "`"

    def meaning(field: dict[str, Any]) -> str:
        lines = field.get("description", "").splitlines()
        return "<br>".join("&nbsp;" * (len(s) - len(s.lstrip())) + _prose(s) for s in lines)

    rows = (
        (f"`{name}`", _values(field), default(name, field), meaning(field))
        for name, field in schema["properties"].items()
    )
    return _table(("Name", "Values", "Default", "Meaning"), rows)


def _tool(entry: ToolSpec) -> Iterator[str]:
    tool = declare(entry)
    hints = {
        "read-only": entry.read_only,
        "idempotent": entry.idempotent,
        "destructive": entry.destructive,
    }
    held = ", ".join(hint for hint, holds in hints.items() if holds)
    yield f"### {tool.name}"
    yield f"**{tool.title}**{f' ({held})' if held else ''}. {_prose(tool.description)}"
    yield from _fields(tool.parameters)
    for facts in get_args(get_type_hints(getattr(Session, tool.name))["return"]):
        assert issubclass(facts, Result)
        yield f'`_meta["evogrove"]`: {", ".join(f"`{key}`" for key in facts.model_fields)}.'


def _command(name: str, command: click.Command) -> Iterator[str]:
    context = click.Context(command)
    yield f"### evogrove {name}"
    yield f"```text\n{' '.join(['evogrove', name, *command.collect_usage_pieces(context)])}\n```"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        verbatim = paragraph.removeprefix("\b\n")  # click's mark for lines to be kept as they are
        yield _prose(paragraph) if verbatim == paragraph else f"```text\n{verbatim}\n```"
    options = (each for each in command.params if isinstance(each, click.Option))
    records = filter(None, (option.get_help_record(context) for option in options))
    yield from _table(("Option", "Meaning"), ((f"`{a}`", _prose(b)) for a, b in records))


def _blocks() -> Iterator[str]:
    yield "# Reference"
    yield (
        "[Tools](#tools), [commands](#commands) and [settings](#settings). "
        "`make reference` writes this page from the code."
    )
    yield "## Tools"
    yield "[tools.md](tools.md) explains what they have in common."
    for entry in TOOLS:
        yield from _tool(entry)
    yield "## Commands"
    context = click.Context(main)
    for name in main.list_commands(context):
        command = main.get_command(context, name)
        assert command
        yield from _command(name, command)
    yield "## Settings"
    yield (
        "`options` is YAML with one setting a line. Any run also takes `start_from: RUN`, to begin "
        "with that run's best."
    )
    for title, (model, where) in _SETTINGS.items():
        yield from (f"### {title}", where, *_fields(model.model_json_schema()))


def page() -> str:
    return "\n\n".join(_blocks()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
