"""Opens a text file for the readers of every text format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from evogrove.engine.errors import UserError


def text_encoding(path: Path, given: str) -> str:
    """Return the encoding given, or else the form of Unicode that the first bytes show."""
    with path.open("rb") as file:
        return given or json.detect_encoding(file.read(4))


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    encoding = text_encoding(path, encoding)
    try:
        file = path.open(encoding=encoding)
    except LookupError:
        raise UserError(
            f"Option encoding cannot be {encoding[:40]!r}. Use a name such as utf-8 or cp1252."
        ) from None
    try:
        with file:
            yield file
    except UnicodeError as error:
        raise UserError(
            f"{path.name} is not {encoding} text ({error}). Save it as UTF-8, or name its "
            "encoding: `encoding: cp1252` is what Excel writes in western Europe and the Americas."
        ) from None
