"""Builds phrases that messages in several packages share."""


class Remark(str):
    """A remark is a note that needs no warning, since nothing was lost or left in doubt."""


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
