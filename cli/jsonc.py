"""This module sets one value in JSON with comments, and leaves every other character alone."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENTS = re.compile(rf"{_STRING}|(//[^\n]*|/\*[\s\S]*?\*/|\A\ufeff)")
_LAST_COMMAS = re.compile(rf"{_STRING}|(,)(?=\s*[]}}])")
_BETWEEN = re.compile(r"[\s:,]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: int  # where its key starts
    start: int  # where its value starts
    end: int


def _blank(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda match: re.sub(r"\S", " ", match[0]) if match[1] else match[0], text)


def _strict(text: str) -> str:
    """Blank out comments and trailing commas, so that every value keeps its offset."""
    return _blank(_LAST_COMMAS, _blank(_COMMENTS, text))


def loads(text: str) -> Any:
    """Parse the text, or raise ValueError. A text with no value gives an empty object."""
    strict = _strict(text)
    return json.loads(strict) if strict.strip() else {}


def _skip(strict: str, position: int) -> int:
    between = _BETWEEN.match(strict, position)
    assert between
    return between.end()


def _members(strict: str, opening: int) -> tuple[dict[str, _Member], int]:
    """Return an object's members and the offset of its `}`. The last of a repeated key wins."""
    members, position = {}, _skip(strict, opening + 1)
    while strict[position] != "}":
        key, after = _DECODER.raw_decode(strict, position)
        start = _skip(strict, after)
        members[key] = _Member(position, start, _DECODER.raw_decode(strict, start)[1])
        position = _skip(strict, members[key].end)
    return members, position


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def put(text: str, keys: Sequence[str], value: Any) -> str:
    """Set the value at the path `keys` in a text that `loads` reads as an object."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if not _strict(text).strip():
        kept = text if text in ("", "\ufeff") else text.rstrip("\r\n") + newline
        text = f"{kept}{{}}{newline}"
    strict = _strict(text)
    indented = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    unit = indented[1] if indented else "  "

    def written(depth: int, indent: str) -> str:
        nested = value
        for key in reversed(keys[depth + 1 :]):
            nested = {key: nested}
        return json.dumps(nested, indent=unit).replace("\n", newline + indent)

    opening, depth = _skip(strict, 0), 0
    members, closing = _members(strict, opening)
    while member := members.get(keys[depth]):
        if depth == len(keys) - 1 or strict[member.start] != "{":
            new = written(depth, _indent_at(text, member.key))
            return text[: member.start] + new + text[member.end :]
        opening, depth = member.start, depth + 1
        members, closing = _members(strict, opening)

    outer = _indent_at(text, opening)
    inside, rest = text[opening:closing].rstrip(), text[closing:]
    if members:
        end = max(member.end for member in members.values()) - opening
        if "," not in _blank(_COMMENTS, inside[end:]):
            inside = f"{inside[:end]},{inside[end:]}"
    added = f"{outer}{unit}{json.dumps(keys[depth])}: {written(depth, outer + unit)}"
    return f"{text[:opening]}{inside}{newline}{added}{newline}{outer}{rest}"
