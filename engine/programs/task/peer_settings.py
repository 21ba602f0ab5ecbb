"""Reads an OpenEvolve or ShinkaEvolve folder as the settings that a task.yaml would hold."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import AliasPath, BaseModel, Field, ValidationError

from evogrove.engine.errors import UserError
from evogrove.engine.programs.task.files import read_text
from evogrove.engine.programs.task.taskfile import MAX_SECONDS

OPENEVOLVE, SHINKA = "OpenEvolve", "ShinkaEvolve"
EVALUATORS = {"evaluator.py": OPENEVOLVE, "evaluate.py": SHINKA}
_DESCRIPTION = "Improve the program, so that the task's evaluator gives it a higher score."
_TIMEOUT = 300.0
_KEY = re.compile(
    rb"""(api_key["']?[ \t]*:[ \t]*(?:&\S+[ \t]+)?)"""
    rb"""("[^"\n]*"|'[^'\n]*'|\$\{\w+\}|[^\s,}#&*|>][^\s,}]*)"""
)


@dataclass(frozen=True)
class Peer:
    """This describes a peer's task. `thresholds` is None if its evaluator is not run in stages."""

    name: str
    evaluator: str
    settings: dict[str, Any] = field(default_factory=dict)
    thresholds: tuple[float, ...] | None = None
    features: tuple[str, ...] = ()


class _Config(BaseModel):
    """These are the parts of OpenEvolve's config.yaml that matter here, with its defaults."""

    message: str | None = Field(None, validation_alias=AliasPath("prompt", "system_message"))
    timeout: float = Field(_TIMEOUT, validation_alias=AliasPath("evaluator", "timeout"))
    cascade: bool = Field(True, validation_alias=AliasPath("evaluator", "cascade_evaluation"))
    thresholds: tuple[float, ...] = Field(
        (0.5, 0.75, 0.9), validation_alias=AliasPath("evaluator", "cascade_thresholds")
    )
    features: tuple[str, ...] = Field(
        ("complexity", "diversity"), validation_alias=AliasPath("database", "feature_dimensions")
    )


def read_peer(folder: Path, evaluator: str, config: str) -> Peer:
    """Read a peer's folder. `config` names one of its YAML files, or is "" for the usual one."""
    if EVALUATORS[evaluator] == SHINKA:
        return Peer(SHINKA, evaluator, _shinka_settings(folder))
    found = sorted(path.name for path in folder.glob("config*.y*ml"))
    name = config or next(iter(found), "")  # config.yaml sorts first
    try:
        given = _Config.model_validate(_load(folder / name) if name else {})
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"In {name}, {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    message = (given.message or "").strip()
    # One word is the name of one of OpenEvolve's own prompts.
    description = message if len(message.split()) > 1 else _DESCRIPTION
    settings = {"description": description, "timeout": min(given.timeout, MAX_SECONDS)}
    thresholds = given.thresholds if given.cascade else None
    return Peer(OPENEVOLVE, evaluator, settings, thresholds, given.features)


def without_keys(config: bytes) -> bytes:
    """Remove the API keys from YAML text, since a candidate can read all of a peer's folder."""
    return _KEY.sub(rb"\1null", config)


def _load(path: Path) -> Any:
    # The plain loader, as the peers use: their files may have aliases and repeated keys.
    try:
        return yaml.safe_load(read_text(path)) or {}
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)  # the error's own text could quote a key
        where = f" at line {mark.line + 1}" if mark else ""
        raise UserError(f"Cannot read {path.name} as YAML{where}.") from None


def _shinka_settings(folder: Path) -> dict[str, Any]:
    """Read the description and the time limit from the launch script, without running it."""
    found: dict[str, str] = {}
    for path in sorted(folder.glob("run*.py")):
        for name, text in _named_strings(read_text(path)):
            if name.lower().endswith("task_sys_msg") and len(text) > len(found.get("message", "")):
                found["message"] = text
            elif name == "time" and re.fullmatch(r"\d+:\d\d:\d\d", text):
                found["time"] = text
    for path in sorted(folder.glob("*.yaml")):
        with suppress(UserError):  # it may be any file of the task's
            match _load(path):
                case {"evo_config": {"task_sys_msg": str(text)}}:
                    found.setdefault("message", text)
    hours, minutes, seconds = map(int, found.get("time", "0:0:0").split(":"))
    return {
        "description": found.get("message", "").strip() or _DESCRIPTION,
        "timeout": min(3600 * hours + 60 * minutes + seconds, MAX_SECONDS) or _TIMEOUT,
    }


def _named_strings(script: str) -> Iterator[tuple[str, str]]:
    """Yield the name of each assignment and keyword argument, with its value's literal text."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(script)
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        match node:
            case (
                ast.Assign([ast.Name(name) | ast.Subscript(_, ast.Constant(str(name)))], value)
                | ast.AnnAssign(ast.Name(name), _, ast.expr() as value)
                | ast.keyword(str(name), value)
            ):
                parts = [each for each in ast.walk(value) if isinstance(each, ast.Constant)]
                parts.sort(key=lambda part: (part.lineno, part.col_offset))
                yield name, "".join(part.value for part in parts if isinstance(part.value, str))
