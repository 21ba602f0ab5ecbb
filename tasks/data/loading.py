"""Loads every kind of data. Importing this module is cheap, as the readers load on first use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evogrove.engine.errors import UserError
from evogrove.tasks.data.formats.suffixes import FORMATS, PACKED
from evogrove.tasks.data.settings import READING_OPTIONS, DataSettings

if TYPE_CHECKING:
    from evogrove.engine.forest.dataset.schema import Dataset, Schema

__all__ = ["BUILTIN_DATA", "DATA_SUFFIXES", "dataset_from_memory", "load_dataset", "read_rows"]

BUILTIN_DATA = {
    "digits": "Tell the digit in 1,797 handwritten 8×8 images, from scikit-learn.",
    "structural-break": "Tell whether a process changed at a boundary, in 10,001 generated series.",
}
DATA_SUFFIXES = frozenset({*FORMATS, *PACKED})
"""These are in lower case, but a file's suffix may be in either case."""
_DEFAULTS = DataSettings()


class NewRows(NamedTuple):
    rows: Any
    """The rows are in a form that `encode` takes."""
    ids: list[str]
    """These are the ids of the series, if the file names them."""


def load_dataset(
    task: str | Path,
    target: str = "",
    test: Path | None = None,
    settings: DataSettings = _DEFAULTS,
    permit: Callable[[Path], Path] = Path,
) -> Dataset:
    """Read a data file, or make the built-in data that a `str` names. This blocks.

    The only other file ever opened is the y file beside a structural-break X file. It goes
    through `permit`, which returns the path to open or raises.
    """
    declined = [name for name in ("time", "group") if getattr(settings, name).lower() == "none"]
    settings = settings.model_copy(update=dict.fromkeys(declined, ""))
    if isinstance(task, str):
        return _builtin(task, target.strip(), test, settings)
    from evogrove.tasks.data.files import file_dataset

    with _readable():
        return file_dataset([task, test] if test else [task], target.strip(), settings, permit)


def dataset_from_memory(X: Any, y: Any, *, classify: bool, name: str = "data") -> Dataset:
    """Read a frame or 2-D array as a table, and a 3-D array or a list of arrays as series."""
    from evogrove.tasks.data.memory import memory_dataset

    return memory_dataset(X, y, classify, name)


def read_rows(path: Path, schema: Schema, settings: DataSettings = _DEFAULTS) -> NewRows:
    """Return a file's rows, or a long table's series, in order.

    The file is read with the task file's options, other than those that `settings` replace.
    A line that is not a row of data, such as totals, is left out with a warning.
    """
    from evogrove.tasks.data.files import file_rows

    settings.allow_only(
        READING_OPTIONS | ({"labels"} if schema.layout == "series" else set()), "rows to predict"
    )
    with _readable():
        settings = DataSettings.model_validate(schema.reading | settings.given())
        return NewRows(*file_rows(path, schema, settings))


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise UserError(f"Cannot open {error.filename}: {error.strerror}.") from None


def _builtin(task: str, target: str, test: Path | None, settings: DataSettings) -> Dataset:
    if task not in BUILTIN_DATA:
        raise UserError(f"No built-in data is called {task!r}. There is {', '.join(BUILTIN_DATA)}.")
    if test is not None:
        raise UserError(f"The built-in {task} takes no test file; leave it out.")
    own = "digit" if task == "digits" else "structural_breakpoint"
    if target not in ("", own):
        raise UserError(
            f"The built-in {task} predicts {own!r}, not {target!r}; leave the target out."
        )
    if task == "digits":
        from evogrove.tasks.data.builtin.digits import digits

        settings.allow_only({"drop"}, task)
        return digits(settings)
    from evogrove.tasks.data.builtin.structural_break import ROWS, structural_break

    settings.allow_only({"rows"}, task)
    return structural_break(settings.rows or ROWS)
