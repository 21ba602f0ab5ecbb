"""Render the templates that an agent reads."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from evogrove.engine.concepts import ConceptRow
from evogrove.engine.runs.run import submission_id
from evogrove.server.budget import fit, head
from evogrove.server.results import TextSections


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:.10g}"


def one_line(text: str, length: int = 160) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 3] + "..."


def fenced(text: str, language: str = "") -> str:
    """Put `text` in a code block that nothing in it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def source_block(source: str, language: str, owner: int, budget: int, from_line: int = 1) -> str:
    """Show as much of submission `owner`'s source as fits, and say how to read the rest."""
    lines = source.splitlines(keepends=True)
    rest = "".join(lines[from_line - 1 :])
    shown = head(rest, budget)
    if shown == rest:
        return fenced(shown, language)
    last = from_line - 1 + max(len(shown.splitlines()), 1)
    note = f"That is lines {from_line} to {last} of {len(lines)}"
    if not shown.endswith("\n"):
        note += ", with the last one cut short"
    if last < len(lines):
        note += (
            f'. For the rest, call get_submission with submission_id="{submission_id(owner)}" '
            f"and from_line={last + 1}"
        )
    return f"{fenced(shown, language)}\n{note}."


def concept_tree(rows: Iterable[ConceptRow]) -> str:
    """Outline rows that are in tree order. One whose parent is absent keeps its whole path."""
    depths: dict[str, int] = {}
    lines = []
    for row in rows:
        parent, _, name = row.path.rpartition("/")
        depth = depths[row.path] = depths.get(parent, -1) + 1
        lines.append(
            f"{'  ' * depth}{name if depth else row.path} "
            f"{row.utility:+.2f} ±{row.uncertainty:.2f} ({row.count})"
        )
    return "\n".join(lines)


@pass_context
def _section(context: Context, text: str, name: str) -> str:
    """Record `text` as the field `name` of the result's TextSections, and leave it in place."""
    context["sections"][name] = text.strip()
    return text


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    number=number,
    one_line=one_line,
    fenced=fenced,
    source_block=source_block,
    concept_tree=concept_tree,
    section=_section,
    fit=fit,
    repr=repr,
    id=submission_id,
)


class Rendered(NamedTuple):
    text: str
    sections: TextSections


def render_sections(template: str, **values: Any) -> Rendered:
    """Render a template, and collect what it marks with the `section` filter."""
    marked: dict[str, Any] = {}
    text = _templates.get_template(f"{template}.jinja").render(values, sections=marked)
    return Rendered(text.strip(), TextSections(**marked))


def render(template: str, **values: Any) -> str:
    return render_sections(template, **values).text
