"""The templates of the prompts, which the server's MCP prompts and the client's loop share."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import FileSystemLoader, StrictUndefined
from jinja2.sandbox import SandboxedEnvironment

BUILT_IN = Path(__file__).with_name("templates") / "prompts"


def prompt_environment(folders: Sequence[Path]) -> SandboxedEnvironment:
    """Return the templates. A file in one of `folders` replaces the built-in one of its name."""
    return SandboxedEnvironment(
        loader=FileSystemLoader([*folders, BUILT_IN], encoding="utf-8-sig"),
        undefined=StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
    )
