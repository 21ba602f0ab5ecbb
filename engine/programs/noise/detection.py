"""Learns what a program's score depends on, by running it again.

Reading the source only decides how many runs are worth their cost. The runs decide the answer.
"""

import re
from collections.abc import Awaitable, Callable
from typing import Literal

from evogrove.engine.programs.noise.estimates import Reading, same

# `clock` stands for all that a seed does not fix: time, threads, or the system's own entropy.
Noise = Literal["exact", "seed", "clock"]

_CLOCK = re.compile(r"time|clock|perf_counter|monotonic|chrono|rusage|Instant|Date\.now")
_CHANCE = re.compile(
    r"rand|seed|secrets|uuid|shuffle|sample|entropy|thread|hash\(|getpid|\.rvs|mt19937"
    r"|torch|jax|tensorflow|sklearn|evolution|anneal|hopping",
    re.IGNORECASE,
)
_FIXED_SEED = re.compile(
    r"""( \b(?:(?:\w+_)?seed(?:_all|_everything)?|default_rng|RandomState|Random
          |PRNGKey|PCG64|srand|mt19937\w*[ ]+\w+)
          [ ]*\([ ]* (?=\d+[ ]*\))
        | \b(?:\w+_)?(?:seed|random_state)[ ]*(?::[ ]*int[ ]*)?=[ ]* (?=\d+[ ]*(?:[,;)\#\r]|$))
        ) (\d{1,18})\b""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_OTHER_SEEDS = 3  # tried if the source suggests chance, since few-valued scores often agree by luck


def reads_clock(source: str) -> bool:
    return bool(_CLOCK.search(source))


def may_vary(source: str) -> bool:
    """Say whether the source mentions anything that could make two runs differ."""
    return reads_clock(source) or bool(_CHANCE.search(source))


def varying_lines(source: str) -> set[int]:
    """Return hashes of the lines that mention chance or a clock, whatever numbers are in them."""
    lines = source.splitlines() if may_vary(source) else []
    return {hash(re.sub(r"[\d.\s]+", "", line)) for line in lines if may_vary(line)}


def reseeded(source: str, shift: int) -> str:
    """Add `shift` to each seed that is written as a number, as in `torch.manual_seed(42)`."""
    return _FIXED_SEED.sub(lambda match: f"{match[1]}{(int(match[2]) + shift) % 2**31}", source)


async def classify(
    first: Reading, measure: Callable[[int, int], Awaitable[float | None]], *, suspect: bool
) -> tuple[Noise, list[Reading]]:
    """Return what the score of a first reading depends on, and the further readings taken.

    An exact program costs one more evaluation, or three if it is `suspect`.
    """
    taken: list[Reading] = []

    async def agrees(round: int) -> bool:
        score = await measure(first.program, round)
        if score is not None:
            taken.append(first._replace(round=round, score=score))
        return score is not None and same(score, first.score)

    for offset in range(1, 1 + (_OTHER_SEEDS if suspect else 1)):
        if not await agrees(first.round + offset):
            if await agrees(first.round):
                return "seed", taken[:-1]  # the last one is no news
            return "clock", taken
    return "exact", []
