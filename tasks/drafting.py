"""Writes a task folder from what an agent sent."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from evogrove.engine.errors import UserError
from evogrove.engine.programs.source.edits import clean_program
from evogrove.engine.programs.task import folder_layout
from evogrove.engine.programs.task.definition import ProgramTask, write_settings
from evogrove.engine.programs.task.taskfile import TaskFile
from evogrove.tasks.folders import check_environment

# These options name users' files, which are copied to these folders of the task.
_COPIED = {"files": ".", "public": "public"}


def write_task(
    folder: Path,
    settings: Mapping[str, Any],
    initial: str,
    scorer: str,
    permit: Callable[[Path], Path],
) -> ProgramTask:
    """Write a task from task.yaml's keys in `settings`, and copy its `files` and `public` files."""
    own = {key: value for key, value in settings.items() if key not in _COPIED}
    declared = TaskFile.validated(own, "the options")
    if declared.run and not declared.initial:
        raise UserError(
            "With `run`, the options need `initial`, a file name such as initial.c, whose suffix "
            "gives the program's language."
        )
    write_settings(folder, own)
    for name, text in ((folder_layout.SCORER, scorer), (declared.initial or "initial.py", initial)):
        _vacant(folder / name).write_text(clean_program(text), "utf-8", "replace")
    for key, place in _COPIED.items():
        given = settings.get(key) or []
        for name in given if isinstance(given, list) else [given]:
            source = permit(Path(str(name)))
            if not source.is_file():
                raise UserError(f"Option {key} lists files, and {name} is not one.")
            (folder / place).mkdir(exist_ok=True)
            shutil.copyfile(source, _vacant(folder / place / Path(str(name)).name))
    task = ProgramTask.read(folder)
    check_environment(task, permit)
    task.files()  # This refuses a folder that no run could copy
    return task


def _vacant(path: Path) -> Path:
    if path.exists() or path.name.startswith("."):
        raise UserError(
            f"A task cannot hold two files named {path.name}, or one whose name begins with a dot."
        )
    return path
