"""Reads a proposal out of whatever a model wrote."""

import re
from dataclasses import dataclass

from evogrove.client.errors import Unusable
from evogrove.engine.text.fences import split_blocks

MAX_CONCEPTS = 12
MAX_SUMMARY = 500  # characters

_THOUGHT = "think|thinking|thought|reasoning|reflection"
_THOUGHT_OPENS = re.compile(rf"\s*<({_THOUGHT})>", re.IGNORECASE)
# Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
_THOUGHT_CLOSES = re.compile(rf"</(?:{_THOUGHT})>[ \t]*$", re.IGNORECASE | re.MULTILINE)
_EDIT = re.compile(r"\s*+<{4,}+\s*+SEARCH\s*+", re.IGNORECASE)
_BARE = re.compile(r"(?:add|remove|globals):|import \w|from [\w.]++ import |def \w|#include")
_LABEL = re.compile(r"[\s#*_>-]*+(summary|concepts)[\s*_]*+(?::[\s*_]*+(.*)|$)", re.IGNORECASE)
_BULLET = re.compile(r"\s*+(?:[-*•]|\d++\.)\s++(.*)")
_CONCEPT = re.compile(r"[^\W_][\w .+'-]{0,39}(?:/ ?[^\W_][\w .+'-]{0,39}){0,5}")
_NOT_SOURCE = frozenset({"text", "txt", "plaintext", "output", "console", "log"})


@dataclass(frozen=True)
class Proposed:
    body: str  # a whole program, edits or a mutation
    is_edits: bool
    concepts: list[str]
    summary: str


def without_thoughts(reply: str) -> str:
    """Return what follows a model's thinking. Later tags stay, since they may be in a program."""
    reply, start = reply.removeprefix("\ufeff").replace("\r\n", "\n"), 0
    while opening := _THOUGHT_OPENS.match(reply, start):
        closing = re.compile(f"</{opening[1]}>", re.IGNORECASE).search(reply, opening.end())
        start = closing.end() if closing else len(reply)
    if not start and (closing := _THOUGHT_CLOSES.search(reply)):
        in_block = reply.count("```", 0, closing.start()) % 2
        start = 0 if in_block else closing.end()
    return reply[start:].strip("\n").rstrip()


def read_reply(reply: str) -> Proposed:
    """Return the reply's proposal, or raise `Unusable` with what to tell the model."""
    text = without_thoughts(reply)
    if not text.strip():
        raise Unusable("The reply was empty.")
    prose, blocks = split_blocks(text.split("\n"))
    summary, concepts = _labels(prose)
    if any(map(_EDIT.fullmatch, text.split("\n"))):
        # The server finds the edits among the prose and the fences.
        return Proposed(text, True, concepts, summary)
    if blocks and not blocks[-1].closed and blocks[-1].text.strip():
        raise Unusable("Its last code block was never closed, so it may have been cut off.")
    blocks = [block for block in blocks if block.text.strip()]
    if bodies := [b.text for b in blocks if b.language not in _NOT_SOURCE] or [
        block.text for block in blocks
    ]:
        # A snippet is short, and a draft comes before the final version.
        longest = max(map(len, bodies))
        body = next(body for body in reversed(bodies) if 2 * len(body) >= longest)
        return Proposed(body, False, concepts, summary)
    if _BARE.match(text):
        return Proposed(f"{text}\n", False, [], "")
    raise Unusable("It has no fenced code block.")


def _labels(prose: list[str]) -> tuple[str, list[str]]:
    """Return the last summary and concepts. Either may be on its label's line, or below it."""
    found: dict[str, list[str]] = {"summary": [], "concepts": []}
    values = None
    for line in filter(str.strip, prose):
        if label := _LABEL.match(line):
            values = found[label[1].casefold()] = [label[2]] if label[2] else []
        elif values is not None and (bullet := _BULLET.match(line)):
            values.append(bullet[1])
        elif values == []:
            values.append(line)
        else:
            values = None
    names = (
        name.strip(" `'\"*[].") for line in found["concepts"] for name in re.split("[,;]", line)
    )
    # A malformed name is dropped, since it would have the server refuse a sound program.
    concepts = dict.fromkeys(name for name in names if len(name) < 120 and _CONCEPT.fullmatch(name))
    return " ".join(found["summary"]).strip()[:MAX_SUMMARY], list(concepts)[:MAX_CONCEPTS]
