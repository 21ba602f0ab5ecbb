"""Reads a program task: a folder with task.yaml, initial.py, score.py and perhaps public/."""

import filecmp
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

import yaml
from pydantic import JsonValue

from evogrove.engine.errors import UserError
from evogrove.engine.programs.source import markers
from evogrove.engine.programs.source.fingerprint import digest, fingerprint
from evogrove.engine.programs.task import folder_layout
from evogrove.engine.programs.task.environment import Environment
from evogrove.engine.programs.task.files import contents, read_text
from evogrove.engine.programs.task.modules import imported_files
from evogrove.engine.programs.task.peer_settings import EVALUATORS, Peer, read_peer, without_keys
from evogrove.engine.programs.task.taskfile import CHOICES, OVERRIDABLE, TaskFile, Value

_SEED = ".seed"  # in a run's copy: the program that it starts from, if not the task's own
_NOT_FOR_PEERS = ("instances", "stages", "test_instances", "build", "run")
_NO_OPTIONS: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True)
class ProgramTask:
    """This is a task with its options applied. `timeout` is in seconds, for one whole trial."""

    name: str
    description: str
    initial: str
    suffix: str  # of a program's file
    minimise: bool
    timeout: float
    scorer_timeout: float
    memory_mb: int
    parameters: Mapping[str, Value]
    best_known: float | None
    folder: Path
    environment: Path | None
    peer: Peer | None  # set if another tool's evaluator loads the candidate itself
    declared: TaskFile

    @classmethod
    def read(cls, folder: Path, options: Mapping[str, Any] = _NO_OPTIONS) -> "ProgramTask":
        """Read the task in `folder`. `options` may set limits, the environment and parameters."""
        folder = folder.resolve()
        declared, peer = _read_settings(folder, options)
        parameters = {name: each.default for name, each in declared.parameters.items()}
        limits = {name: getattr(declared, name) for name in OVERRIDABLE}
        initial = folder_layout.initial_in(folder, declared, is_peer=peer is not None)
        seed = folder / _SEED if (folder / _SEED).exists() else initial
        return cls(
            name=declared.name or folder.name,
            description=_fill_description(declared.description, parameters | limits),
            initial=_fill_constants(read_text(seed), parameters),
            suffix=initial.suffix,
            minimise=declared.minimise,
            timeout=declared.timeout,
            scorer_timeout=declared.scorer_timeout,
            memory_mb=declared.memory,
            parameters=parameters,
            best_known=declared.best_known_for(parameters),
            folder=folder,
            environment=_environment_path(folder, declared.environment),
            peer=peer,
            declared=declared,
        )

    @staticmethod
    def options_of(folder: Path) -> tuple[str, ...]:
        """Return the names of the options that the task in `folder` takes."""
        declared, peer = _read_settings(folder, _NO_OPTIONS)
        return (*declared.option_names, *(CHOICES if peer else ()))

    @property
    def language(self) -> str:
        return folder_layout.language_of(self.suffix)

    @property
    def public(self) -> Path | None:
        public = self.folder / "public"
        return public if public.is_dir() and not public.is_symlink() else None

    def runtime(self) -> Environment:
        """Return the environment that programs run in, or raise UserError if it is unusable."""
        return Environment.at(self.environment, tools=bool(self.peer or self.declared.run))

    def key(self, code: str) -> str:
        """Return a key that is equal for programs that need not both be evaluated."""
        return fingerprint(code) if self.suffix == ".py" else digest(code.strip())

    def admit(self, code: str) -> None:
        """Raise UserError if `code` changes what the task's markers keep fixed."""
        markers.check_blocks(self.initial, code)

    @property
    def search_instances(self) -> list[JsonValue]:
        """Return the instances of all stages. A task that declares none has a single None."""
        return [instance for stage in self.declared.plan for instance in stage.instances]

    def on(self, instances: Sequence[JsonValue]) -> "ProgramTask":
        """Return this task with other instances, all in one stage with no threshold."""
        given = list(instances) if self.declared.has_instances or instances != [None] else []
        changes = {"instances": given, "stages": [], "test_instances": []}
        return replace(self, declared=self.declared.model_copy(update=changes))

    def functions(self) -> list[str]:
        """Return the names of the initial program's top-level functions."""
        return re.findall(r"(?m)^(?:def +)?(\w+)(?=\(| *= *lambda)", self.initial)

    def scorer_source(self) -> str:
        """Return the text of the scorer, and of the task's modules that it imports."""
        scorer = (self.folder / folder_layout.scorer_in(self.folder)).read_text("utf-8", "replace")
        paths = [path for path in imported_files(self.folder, [scorer]) if path.suffix == ".py"]
        return "\n".join(
            [scorer, *((self.folder / p).read_text("utf-8", "replace") for p in paths)]
        )

    def scores_like(self, other: "ProgramTask") -> bool:
        """Say whether the two tasks would give any construction the same score."""

        def terms(task: ProgramTask) -> tuple[object, ...]:
            declared = task.declared
            return task.parameters, task.search_instances, declared.test_instances, declared.repeats

        names = [str(path) for path in {*self.files(), *other.files()}]
        names.remove(folder_layout.SETTINGS)
        equal, _, _ = filecmp.cmpfiles(self.folder, other.folder, names, shallow=False)
        return terms(self) == terms(other) and len(equal) == len(names)

    def companions(self, source: str = "") -> dict[str, Path]:
        """Return the task's files that the program `source` needs, by their place beside it."""
        found: dict[str, Path] = {}
        if self.suffix == ".py" and (home := self.folder if self.peer else self.public):
            # All of public/ may be imported, but of a peer's folder only what is known to be.
            every = [] if self.peer else [f"import {path.stem}" for path in home.iterdir()]
            needed = imported_files(home, [self.initial, source, *every])
            found |= {path.as_posix(): home / path for path in needed}
        if self.public and "public" in source:
            found |= {f"public/{p.as_posix()}": self.public / p for p in contents(self.public)}
        return found

    def modules(self) -> dict[str, bytes]:
        """Return the task's own Python files that a program can import, by their relative paths."""
        found = self.companions().items()
        return {name: path.read_bytes() for name, path in found if path.suffix == ".py"}

    def files(self, *skip: Path) -> list[Path]:
        """Return the files that a copy of the task holds, relative to the folder."""
        return contents(self.folder, [*skip, *filter(None, [self.environment])])

    def version(self) -> tuple[tuple[str, int, int], ...]:
        """Return a value that changes when the task is rewritten, to retire its warm workers."""
        try:
            with os.scandir(self.folder) as entries:
                return tuple(sorted((e.name, e.inode(), e.stat().st_ctime_ns) for e in entries))
        except OSError as error:
            raise UserError(f"The task's folder cannot be read ({error}). Restore it.") from None

    def copy_to(self, folder: Path, seed: str | None = None) -> "ProgramTask":
        """Make a copy in `folder` that reads back, with no options, as this same task.

        With a `seed`, that is the copy's initial program. The environment stays where it is.
        """
        if self.environment and self.folder.is_relative_to(self.environment):
            raise UserError(
                f"The environment {self.environment} holds the task, so programs could read the "
                "scorer. Give it a folder of its own, such as .venv."
            )
        self.runtime()
        if seed is not None:
            self.admit(_fill_constants(seed, self.parameters))
        for relative in self.files(folder.resolve()):
            source, copy = self.folder / relative, folder / relative
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
            if self.peer and copy.suffix in (".yaml", ".yml"):
                copy.write_bytes(without_keys(copy.read_bytes()))
        if seed is not None or (self.folder / _SEED).exists():
            (folder / _SEED).write_text(self.initial if seed is None else seed, encoding="utf-8")
        declared = self.declared.model_dump(exclude_unset=True) | {"name": self.name}
        if self.environment:
            declared["environment"] = str(self.environment)
        write_settings(folder, declared)
        return self.read(folder)


def _read_settings(folder: Path, options: Mapping[str, Any]) -> tuple[TaskFile, Peer | None]:
    """Read the settings. In a peer's folder, an optional task.yaml overrides the peer's own."""
    scorer, settings = folder_layout.scorer_in(folder), folder / folder_layout.SETTINGS
    text = read_text(settings) if settings.exists() else ""
    if scorer not in EVALUATORS:
        declared = TaskFile.parse(text, {}).with_options(options)
        if declared.test_instances and "instance" not in read_text(folder / scorer):
            raise UserError(
                "task.yaml has test_instances, so score() needs an argument `instance`."
            )
        return declared, None
    own = TaskFile.parse(text, {"description": "-"}).with_options(options)
    if unused := [name for name in _NOT_FOR_PEERS if getattr(own, name)]:
        raise UserError(
            f"task.yaml sets {unused[0]}, which {scorer} would not follow. Remove it, or write a "
            f"{folder_layout.SCORER}."
        )
    peer = read_peer(folder, scorer, own.config)
    return TaskFile.parse(text, peer.settings).with_options(options), peer


def write_settings(folder: Path, settings: Mapping[str, Any]) -> None:
    text = yaml.safe_dump(dict(settings), allow_unicode=True, sort_keys=False)
    (folder / folder_layout.SETTINGS).write_text(text, encoding="utf-8")


def _environment_path(folder: Path, name: str) -> Path | None:
    try:
        return (folder / Path(name).expanduser()).resolve() if name else None
    except (RuntimeError, ValueError, OSError) as error:
        raise UserError(f"The environment {name!r:.200} is not a usable path: {error}.") from None


def _fill_description(text: str, values: Mapping[str, Value]) -> str:
    """Replace each `{{ name }}` that names a value."""

    def fill(match: re.Match[str]) -> str:
        value = values.get(match[1], match[0])
        return str(value).removesuffix(".0") if isinstance(value, float) else str(value)

    return re.sub(r"\{\{ *(\w+) *\}\}", fill, text).strip()


def _fill_constants(source: str, parameters: Mapping[str, Value]) -> str:
    """Set each top-level line such as `N = 26` to the parameter of that name in lower case."""
    constants = {name.upper(): value for name, value in parameters.items()}

    def fill(match: re.Match[str]) -> str:
        return f"{match[1]} = {constants[match[1]]!r}" if match[1] in constants else match[0]

    literal = r"""[-+]?[\d.][\w.+-]*|True|False|"[^"\n]*"|'[^'\n]*'"""
    return re.sub(rf"^(\w+) *= *(?:{literal})(?=[ \t]*(?:#.*)?$)", fill, source, flags=re.MULTILINE)
