"""Opens a text file for the readers of every text format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

from evogrove.engine.errors import UserError


def text_encoding(path: Path, given: str) -> str:
    """Return the encoding given, or the form of Unicode that the first bytes show.

    One option serves the task's file, its test file and later files to predict, which need not
    have been saved alike. So Unicode wins if it reads the file better: a wrong encoding fails,
    finds no lines, or makes several characters of one.
    """
    with path.open("rb") as file:
        unicode = json.detect_encoding(file.read(4))
    return min(given, unicode, key=partial(_misfit, path)) if given else unicode


def _misfit(path: Path, encoding: str) -> tuple[bool, bool, int]:
    lines, characters = False, 0
    try:
        with path.open(encoding=encoding) as file:
            while text := file.read(2**20):
                lines, characters = lines or "\n" in text, characters + len(text)
    except UnicodeError:
        return True, True, 0
    except LookupError:
        raise UserError(
            f"Option encoding cannot be {encoding[:40]!r}. Use a name such as utf-8 or cp1252."
        ) from None
    return False, not lines, characters


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    encoding = text_encoding(path, encoding)
    try:
        with path.open(encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise UserError(
            f"{path.name} is not {encoding} text ({error}). Save it as UTF-8, or name its "
            "encoding: `encoding: cp1252` is what Excel writes in western Europe and the Americas."
        ) from None
