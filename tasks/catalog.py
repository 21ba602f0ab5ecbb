"""Finds what a `task` argument names, opening nothing outside the allowed folders."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from evogrove.engine.errors import UserError
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.programs.task.folder_layout import marks_a_task
from evogrove.tasks.data.formats.suffixes import data_name, is_data_file
from evogrove.tasks.data.loading import BUILTIN_DATA, DATA_SUFFIXES
from evogrove.tasks.folders import CreatedTasks, builtin_tasks, task_name

MAX_VISITED = 20_000  # One listing looks at no more directory entries than this.
_SKIPPED = frozenset({"node_modules", "site-packages", "__pycache__"})


@dataclass(frozen=True)
class Located:
    """This is a task that may be opened: a folder for a program run, or data for a forest run."""

    kind: str
    name: str
    source: Path | str  # A `str` names built-in data.
    permit: Callable[[Path], Path]  # This returns a further file's real path, or refuses it.
    target: str = ""
    test: Path | None = None


@dataclass(frozen=True)
class Listed:
    name: str  # This is what to pass as `task`.
    kind: str
    description: str


class Catalog:
    """A catalog finds tasks in the `allowed` folders and files, and lists none in `workspace`."""

    def __init__(self, allowed: Iterable[Path], workspace: Path) -> None:
        self.allowed = [path.expanduser().resolve() for path in allowed]
        self._workspace = workspace.resolve()
        self.created = CreatedTasks(self._workspace)

    def locate(self, task: str, target: str = "", test: str = "") -> Located:
        name = task_name(task)
        second = self.open(test.strip()) if test.strip() else None
        if name in BUILTIN_DATA:
            return Located("forest", name, name, self.open, target, second)
        named = self._named().get(name)
        path = named or self.open(task.strip())
        if not path.is_dir():
            return Located("forest", data_name(path), path, self.open, target, second)
        if target.strip() or second:
            raise UserError(
                f"{task.strip()} is a program task, and `target` and `test` are for data files. "
                "Leave them out, or name a data file."
            )
        return Located("program", name if named else path.name, path, self.open)

    def _named(self) -> dict[str, Path]:
        return builtin_tasks() | self.created.folders()

    def _is_allowed(self, path: Path) -> bool:
        return any(Path(os.path.realpath(path)).is_relative_to(root) for root in self.allowed)

    def open(self, given: str | Path) -> Path:
        """Return the real path of `given`, which may be relative to any allowed folder."""
        name = str(given)
        # The refusal is the same whether or not something outside exists.
        with suppress(OSError, ValueError, RuntimeError):
            path = Path(name).expanduser()
            for candidate in (path, *(root / path for root in self.allowed)) if name else ():
                if self._is_allowed(candidate) and candidate.exists():
                    return candidate.resolve()
        names = [*self._named(), *BUILTIN_DATA]
        near = "".join(f" Did you mean {match}?" for match in get_close_matches(name, names, 1))
        where = ", ".join(map(str, self.allowed)) or "there are none"
        raise UserError(
            f"{name[:200]!r} is neither a built-in task ({', '.join(names)}) nor a file or folder "
            f"in the places that this server may open ({where}).{near} Call list_tasks to see what "
            "there is. To open other files, the user must start the server with --allow FOLDER."
        )

    def tasks_and_files(self) -> tuple[list[Listed], list[Path]]:
        """Return the tasks and the data files, with those nearest to an allowed folder first."""
        tasks = [self._describe(name, folder) for name, folder in self._named().items()]
        tasks += [Listed(name, "forest", text) for name, text in BUILTIN_DATA.items()]
        files = []
        for path in dict.fromkeys(islice(self._walk(), MAX_VISITED)):
            if marks_a_task(path) and self._is_allowed(path.parent):
                tasks.append(Listed(str(path.parent), "program", "A task folder."))
            elif path.suffix.lower() in DATA_SUFFIXES and self._is_allowed(path) and path.is_file():
                files.append(path)
        return list(dict.fromkeys(tasks)), list(filter(is_data_file, files))

    def _describe(self, name: str, folder: Path) -> Listed:
        try:
            return Listed(name, "program", ProgramTask.read(folder).description.split("\n\n")[0])
        except UserError as error:  # One damaged task must not hide the others.
            return Listed(name, "program", str(error))

    def _walk(self) -> Iterator[Path]:
        queue, unlisted = deque(self.allowed), (self._workspace, Path(__file__).resolve().parent)
        yield from self.allowed
        while queue:
            with suppress(OSError), os.scandir(queue.popleft()) as entries:
                for entry in sorted(islice(entries, MAX_VISITED), key=lambda entry: entry.name):
                    path = Path(entry.path)
                    skipped = entry.name[0] == "." or entry.name in _SKIPPED or path in unlisted
                    if skipped or not entry.name.isprintable():
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        queue.append(path)
                    yield path
