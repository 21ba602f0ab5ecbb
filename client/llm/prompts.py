"""Builds what a model is sent, from templates and from what the server said."""

import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from jinja2 import FileSystemLoader, StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from evogrove.client.errors import LoopError

# The server offers these same files as MCP prompts.
BUILT_IN = Path(str(files("evogrove.server"))) / "templates" / "prompts"

# Each call's template, and the values that it is given.
CALLS = {
    "programmer": ("brief", "parent"),
    "summary": ("brief",),
    "scientist": ("brief", "summary", "parent", "report"),
    "engineer": ("brief", "summary", "graph", "hypotheses"),
    "memorandum": ("brief", "summary", "parent", "outcome", "report"),
    "repair": ("problem",),
}


class Prompt(NamedTuple):
    system: str  # the same at every step, so that a provider can cache it
    user: str


class Prompts:
    """A file in one of `folders` replaces the built-in one of its name."""

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        known = sorted(path.name for path in BUILT_IN.iterdir())
        for path in (path for folder in folders for path in folder.glob("*.jinja")):
            if path.name not in known:
                raise LoopError(
                    f"{path} replaces no prompt. They are {', '.join(known)}, in {BUILT_IN}."
                )
        self._templates = SandboxedEnvironment(
            loader=FileSystemLoader([*folders, BUILT_IN], encoding="utf-8-sig"),
            undefined=StrictUndefined,
            trim_blocks=True,
            auto_reload=False,
        )
        # A mistake in a template must show before anything is paid for.
        for role, names in CALLS.items():
            self.render(role, **dict.fromkeys(names, "text"))

    def render(self, role: str, **values: str) -> Prompt:
        name = f"call_{role}.jinja"
        try:
            template = self._templates.get_template(name)
            context = template.new_context(dict(values))
            blocks = {key: "".join(part(context)).strip() for key, part in template.blocks.items()}
        except (TemplateError, UnicodeError, OSError) as error:
            raise LoopError(
                f"The prompt {name}, or one that it includes, cannot be used: {error}. "
                f"It is given {', '.join(CALLS[role])}."
            ) from error
        if not blocks.get("user"):
            raise LoopError(f"The prompt {name} needs a {{% block user %}}. See {BUILT_IN / name}.")
        return Prompt(blocks.get("system", ""), blocks["user"])


def plain(result: str) -> str:
    """A tool's result without its last line, which says what tool to call next."""
    body, _, last = result.rstrip().rpartition("\n")
    return body.rstrip() if last.startswith("Next: ") else result


def task_of(brief: str) -> str:
    """A brief without its closing section on tools, and without the run's name, so that runs of
    one task share a cached prefix."""
    task = brief.rpartition("\n## Each step\n")[0] or plain(brief)
    return re.sub(r"\A# .*", "# The task", task).rstrip()


def without_memorandum(parent: str) -> str:
    return parent.partition("\n## Memorandum\n")[0].rstrip()
