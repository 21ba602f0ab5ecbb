"""Build the prompts for a model, from templates and from what the server said."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jinja2 import TemplateError

from evogrove.client.errors import LoopError
from evogrove.client.session import Answer
from evogrove.server.prompt_templates import BUILT_IN, prompt_environment
from evogrove.server.results import Brief

# These are the names of the values that each call's template is given.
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
    """The prompts of a loop. A file in one of `folders` replaces the built-in one of its name."""

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        known = sorted(path.name for path in BUILT_IN.iterdir())
        for path in (path for folder in folders for path in folder.glob("*.jinja")):
            if path.name not in known:
                raise LoopError(
                    f"{path} replaces no prompt. They are {', '.join(known)}, in {BUILT_IN}."
                )
        self._templates = prompt_environment(folders)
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


def task_of(brief: Answer[Brief]) -> str:
    """Return a brief without its guide to the tools and without the run's name.

    Runs of one task then share a prefix that the provider can cache.
    """
    task = brief.text.removeprefix(brief.sections.title).removesuffix(brief.sections.tool_guide)
    return f"# The task{task}".rstrip()
