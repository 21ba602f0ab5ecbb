"""Builds phrases that messages in several packages share, and splits names into words."""

import re


class Remark(str):
    """A remark is a note that needs no warning, since nothing was lost or left in doubt."""


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def name_words(name: str) -> list[str]:
    """Return the words of a name such as `orderDate` or `ZIP_code`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
