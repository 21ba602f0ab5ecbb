"""Checks that a program with EVOLVE-BLOCK markers has changed only between them."""

import re
from itertools import zip_longest

from evogrove.engine.errors import UserError

# A comment line in any language. Prose that mentions a marker is not one.
_MARKER = re.compile(r"\W*EVOLVE-BLOCK-(START|END)\b")


def has_blocks(source: str) -> bool:
    return any(_marker(line) == "START" for line in source.split("\n"))


def check_blocks(initial: str, program: str) -> None:
    """Raise UserError if `program` differs from `initial` outside the blocks.

    Blank lines and spaces at the ends of lines do not count.
    """
    if not has_blocks(initial):
        return
    for wanted, found in zip_longest(_fixed(initial), _fixed(program), fillvalue=(0, "")):
        if wanted[1] != found[1]:
            where = f"Line {found[0]} is {found[1][:120]!r}" if found[0] else "The program ends"
            instead = f"has {wanted[1][:120]!r}" if wanted[0] else "ends"
            raise UserError(
                "This task lets a program change only between the lines EVOLVE-BLOCK-START and "
                f"EVOLVE-BLOCK-END. {where} where the fixed part {instead}. Keep the markers and "
                "all outside them as they are, and put new imports and functions inside a block."
            )


def _marker(line: str) -> str:
    return found[1] if (found := _MARKER.match(line)) else ""


def _fixed(source: str) -> list[tuple[int, str]]:
    """Return the markers and the lines outside blocks, numbered. An open block runs to the end."""
    lines, inside = [], False
    for number, line in enumerate(source.split("\n"), 1):
        marker = _marker(line)
        if marker == ("END" if inside else "START"):
            inside = not inside
            lines.append((number, f"EVOLVE-BLOCK-{marker}"))
        elif not inside and line.strip():
            lines.append((number, line.rstrip()))
    return lines
