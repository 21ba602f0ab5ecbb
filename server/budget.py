"""Keep results short enough for a chat to hold many of them."""

import re
from bisect import bisect_right
from itertools import accumulate

MAX_TOKENS = 9_500

# A token is a short run of letters, of digits or of blanks, a line break, or any other character.
# This counts more than common tokenisers do for prose and code.
_TOKEN = re.compile(r"[A-Za-z]{1,6}|[0-9]{1,3}|\n|[ \t]{2,16}|[^ \t]")


def tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


def head(text: str, budget: int) -> str:
    """Return the first whole lines that fit `budget` tokens, or part of one that is too long."""
    lines = text.splitlines(keepends=True)
    count = bisect_right(list(accumulate(map(tokens, lines))), budget)
    return "".join(lines[:count]) if count else text[: max(budget, 0)]


def fit(text: str, budget: int = MAX_TOKENS) -> str:
    """Cut the middle out of a text that is too long. Its end says what to do next, so it stays."""
    if len(text) <= budget or tokens(text) <= budget:
        return text
    gap = "\n[... {:,} characters left out ...]\n"
    room = budget - tokens(gap.format(len(text)))
    start = head(text, room * 3 // 4)
    end = head(text[::-1], room // 4)[::-1]
    return start.rstrip("\n") + gap.format(len(text) - len(start) - len(end)) + end.lstrip("\n")
