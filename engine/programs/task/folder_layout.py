"""Finds which of a folder's files are the scorer and the initial program."""

from pathlib import Path

from evogrove.engine.errors import UserError
from evogrove.engine.programs.task.peer_settings import EVALUATORS
from evogrove.engine.programs.task.taskfile import TaskFile

SETTINGS, SCORER = "task.yaml", "score.py"
_STEMS = ("initial", "initial_program")
_LANGUAGES = {
    ".py": "python",
    ".cc": "cpp",
    ".f90": "fortran",
    ".jl": "julia",
    ".js": "javascript",
    ".rs": "rust",
    ".sh": "shell",
    ".txt": "text",
}


def marks_a_task(path: Path) -> bool:
    """Say whether the folder that holds this file looks like a task."""
    return path.name == SETTINGS or (path.name in EVALUATORS and bool(_initials(path.parent)))


def scorer_in(folder: Path) -> str:
    """Return the name of the folder's scorer, which is score.py or a peer's evaluator."""
    missing = [name for name in (SETTINGS, SCORER) if not (folder / name).is_file()]
    if not missing:
        return SCORER
    for name in EVALUATORS:
        if (folder / name).is_file():
            return name
    # Editors that hide extensions save task.yaml.txt, and people write task.yml.
    others = [path for name in missing for path in folder.glob(f"{Path(name).stem}.*")]
    near = "".join(f" Rename {path.name} if it is meant as one." for path in others[:1])
    raise UserError(
        f"{folder} is not a task folder: it has no {' and no '.join(missing)}.{near} A task folder "
        f"holds {SETTINGS}, initial.py and {SCORER}, or is one of OpenEvolve's or ShinkaEvolve's. "
        "`evogrove new` writes one."
    )


def initial_in(folder: Path, declared: TaskFile, *, is_peer: bool) -> Path:
    found = [folder / declared.initial] if declared.initial else _initials(folder)
    if len(found) > 1:
        found = [path for path in found if (path.suffix == ".py") != bool(declared.run)] or found
    if len(found) != 1 or not found[0].is_file():
        names = " and ".join(path.name for path in found)
        problem = f"both {names}" if len(found) > 1 else f"no {declared.initial or 'initial.py'}"
        raise UserError(
            f"{folder} has {problem}. A task needs one initial program; if its file has another "
            "name, give that as `initial`."
        )
    if found[0].suffix != ".py" and not (is_peer or declared.run):
        raise UserError(
            f"{found[0].name} is not Python, so {SETTINGS} needs `run`, the command that runs a "
            f"file named program{found[0].suffix}, and `build` if that must first be compiled."
        )
    return found[0]


def language_of(suffix: str) -> str:
    """Return the name that Markdown gives the language of files with this suffix."""
    return _LANGUAGES.get(suffix.lower(), suffix.lower().removeprefix("."))


def _initials(folder: Path) -> list[Path]:
    found = folder.glob("initial*.*")
    return sorted(p for p in found if p.stem in _STEMS and p.suffix[1:].isalnum() and p.is_file())
