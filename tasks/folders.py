"""Finds the program tasks that have a name: the built-in ones, and those made in a chat."""

import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from evogrove.engine.errors import UserError
from evogrove.engine.programs.task.definition import ProgramTask

_BUILTIN = Path(__file__).parent / "builtin"
STARTERS = Path(__file__).parent / "starters"  # `evogrove new` copies these, by language.
MAX_NAME = 64


def builtin_tasks() -> dict[str, Path]:
    """Return each built-in task's folder, by name."""
    return {path.parent.name: path.parent for path in sorted(_BUILTIN.glob("*/task.yaml"))}


def task_name(given: str) -> str:
    """Return the standard spelling of a name, ignoring case, spacing and `_` against `-`."""
    return "-".join(given.lower().replace("_", " ").split())


def check_environment(task: ProgramTask, permit: Callable[[Path], Path]) -> None:
    """Refuse an environment outside the allowed folders, since a candidate can read all of it."""
    try:
        if task.environment:
            permit(task.environment)
    except UserError:
        raise UserError(
            f"The task's environment, {task.declared.environment}, is missing or lies outside the "
            "folders that may be opened. Make it inside the task's folder, or pass --allow with it."
        ) from None


class CreatedTasks:
    """Each name is a link to its latest version, so replacing a task is one atomic step."""

    def __init__(self, workspace: Path) -> None:
        self._root = workspace / "tasks"

    def folders(self) -> dict[str, Path]:
        links = sorted(self._root.glob("[!.]*"))
        return {link.name: link.resolve() for link in links if link.is_dir()}

    @contextmanager
    def draft(self, name: str) -> Iterator[Path]:
        """Yield an empty folder, which becomes the task `name` unless the block raises."""
        if len(name) > MAX_NAME or not re.fullmatch(r"[^\W_][\w-]*", name):
            raise UserError(
                f"A task's name is up to {MAX_NAME} letters, digits, spaces and hyphens, such as "
                f"golomb-ruler, not {name[:80]!r}."
            )
        folder = self._root / ".versions" / secrets.token_hex(8)
        link = folder.with_suffix(".link")
        try:
            folder.mkdir(parents=True)
            try:
                yield folder
                link.symlink_to(folder.relative_to(self._root))
                link.replace(self._root / name)
            except BaseException:
                shutil.rmtree(folder)
                link.unlink(missing_ok=True)
                raise
        except OSError as error:
            raise UserError(f"Cannot write the task into {self._root}: {error}.") from error
