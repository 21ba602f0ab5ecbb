"""Races noisy programs against the best, taking only the readings that could change the lead.

A race is thrifty, so it sometimes drops a real gain after an unlucky first reading. The play-off
at the end of a run gives those a second chance. Neither is the proof of a gain: the final test is.
A higher score is better.
"""

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from evogrove.engine.programs.noise.estimates import Estimates, Reading

# Evaluates a program on the seed of a round, and gives its score, or None if it fails.
Measure = Callable[[int, int], Awaitable[float | None]]

FIRST_READINGS = 5  # of the first leader, which show the size of the noise
VISIBLE = 1.5  # the gain, in deviations of a reading, that races are built to find
_FEWEST, _MOST = 3, 10  # readings of a challenger that wins
# These three are leads, in standard errors.
_PROMISING, _LIKELY, _CLEAR = 1.0, 1.5, 2.4
_SURPRISE = 2.5  # so far behind, a timed challenger may have met a change in the machine's load
_STALE = 8  # readings after which a timed leader is timed again
_OVERLAP = 2  # shared readings before it is known how small a gain shared seeds can show
# These four are log likelihood ratios of a visible gain against none.
_HOPELESS = -2.3
_CREDIBLE = 1.5
_SETTLED = 4.5  # against all the other programs together
_PROVEN = 8.0
_PLAY_OFF = 56  # readings at most, and no more than two for each program
_WINDOW, _LEADERS_OWN = 128, 16  # these bound the cost of a step, however long the run


class Standing(NamedTuple):
    """Where a challenger stands against the leader. `error` is the standard error of its `lead`."""

    lead: float
    error: float
    readings: int

    @property
    def errors_ahead(self) -> float:
        if self.error:
            return self.lead / self.error
        return math.copysign(math.inf, self.lead) if self.lead else 0.0

    def wins(self) -> bool:
        needed = _LIKELY if self.readings >= _MOST else _CLEAR
        return self.readings >= _FEWEST and self.errors_ahead > needed


def recent(readings: Sequence[Reading], leader: int | None) -> list[Reading]:
    """Return the readings that are worth keeping: the latest, and the leader's own."""
    older = [each for each in readings[:-_WINDOW] if each.program == leader]
    return [*older[-_LEADERS_OWN:], *readings[-_WINDOW:]]


class Race:
    """A race adds to a run's `readings`, and `taken` has those that it added.

    With `drifts`, a seed's reading cannot be repeated, and the machine's speed may change. With
    `timed`, noise is taken to be in proportion to the score.
    """

    def __init__(
        self, readings: Iterable[Reading], measure: Measure, *, drifts: bool, timed: bool
    ) -> None:
        self.readings = list(readings)
        self.taken: list[Reading] = []
        self.failed: set[int] = set()
        self._measure, self._drifts, self._timed = measure, drifts, timed

    def add(self, reading: Reading) -> None:
        self.readings.append(reading)
        self.taken.append(reading)

    def _rounds(self, program: int) -> list[int]:
        return [each.round for each in self.readings if each.program == program]

    def _next_round(self, program: int, other: int) -> int:
        """Return the first round that only `other` has had, or else one that neither has."""
        own, others = self._rounds(program), self._rounds(other)
        return min(set(others).difference(own), default=max(own + others, default=-1) + 1)

    async def _read(self, program: int, other: int) -> None:
        round = self._next_round(program, other)
        if (score := await self._measure(program, round)) is None:
            self.failed.add(program)
        else:
            self.add(Reading(program, round, score))

    async def fill(self, program: int, count: int) -> None:
        """Measure a program until it has `count` readings, or fails."""
        while len(self._rounds(program)) < count and program not in self.failed:
            await self._read(program, program)

    @property
    def _sign(self) -> int:
        """Return the sign of all the scores if they are compared as ratios, and 0 if not."""
        signs = {(each.score > 0) - (each.score < 0) for each in self.readings}
        return signs.pop() if self._timed and len(signs) == 1 else 0

    def _estimates(self, leader: int, challenger: int) -> Estimates:
        sign = self._sign
        scaled = [each._replace(score=_scaled(each.score, sign)) for each in self.readings]
        return Estimates(scaled, leader, challenger, drifts=self._drifts)

    def _standing(self, estimates: Estimates, leader: int, challenger: int) -> Standing:
        return Standing(*estimates.difference(challenger, leader), len(self._rounds(challenger)))

    async def _advance(
        self, estimates: Estimates, leader: int, challenger: int, against: int | None
    ) -> None:
        """Measure whichever of the two tells more about the challenger's lead over `against`."""
        worth = {
            one: estimates.worth(one, self._next_round(one, other), (challenger, against))
            for one, other in ((challenger, leader), (leader, challenger))
        }
        if leader not in self.failed and worth[leader] > worth[challenger]:
            await self._read(leader, challenger)
        else:
            await self._read(challenger, leader)

    async def challenge(self, leader: int, challenger: int) -> Standing:
        """Race a challenger that has a reading until it is clearly ahead, or stops promising to be.

        A challenger that fails on the way is put in `failed`.
        """
        await self.fill(leader, _FEWEST)
        if not self._rounds(leader):  # it no longer runs
            await self.fill(challenger, _FEWEST)
            return Standing(math.inf, 0.0, _FEWEST)
        estimates = self._estimates(leader, challenger)
        if self._timed and leader not in self.failed:
            surprising = abs(self._standing(estimates, leader, challenger).errors_ahead) > _SURPRISE
            if surprising or all(each.program != leader for each in self.readings[-_STALE:]):
                await self._read(leader, challenger)
                estimates = self._estimates(leader, challenger)
            if surprising and estimates.stalls:
                await self._read(challenger, leader)
                estimates = self._estimates(leader, challenger)
        while True:
            standing = self._standing(estimates, leader, challenger)
            if challenger in self.failed or standing.wins() or standing.readings >= _MOST:
                return standing
            if self._ties(leader, challenger):
                return standing._replace(lead=0.0)
            # While it wins on every seed, shared seeds may yet show a gain far below the noise.
            streak = min(self._differences(leader, challenger), default=0) > 0 and not self._drifts
            persists = streak and (standing.readings > 1 or estimates.overlap < _OVERLAP)
            if standing.errors_ahead <= _PROMISING and not persists:
                return standing
            await self._advance(estimates, leader, challenger, leader)
            estimates = self._estimates(leader, challenger)

    def _differences(self, leader: int, challenger: int) -> list[float]:
        """Return the challenger's lead in each round that both have had."""
        theirs = {each.round: each.score for each in self.readings if each.program == leader}
        own = (each for each in self.readings if each.program == challenger)
        return [each.score - theirs[each.round] for each in own if each.round in theirs]

    def _ties(self, leader: int, challenger: int) -> bool:
        """Say whether the two score just the same on each seed, as after a renaming."""
        differences = self._differences(leader, challenger)
        return len(differences) == len(self._rounds(challenger)) and not any(differences)

    async def play_off(self, leader: int) -> int:
        """Measure again whichever program is likeliest to hold a gain, and return the winner.

        It ends when one program stands out from all the others, or when none can.
        """
        await self.fill(leader, _FEWEST)
        if not self._rounds(leader):
            return leader
        rivals = {each.program for each in self.readings if not self._ties(leader, each.program)}
        for remaining in range(min(_PLAY_OFF, 2 * len(rivals)), -1, -1):
            estimates = self._estimates(leader, leader)
            odds = _odds_of_gain(estimates, leader)
            odds = {p: odds[p] for p in odds if p == leader or p in rivals - self.failed}
            top, *others = sorted(odds, key=odds.__getitem__, reverse=True)
            rest = np.logaddexp.reduce([-math.inf, *(odds[p] for p in others)])
            settled = odds[top] > rest + _SETTLED and len(self._rounds(top)) >= _FEWEST
            if settled or not others or odds[top] < _HOPELESS or not remaining:
                break
            # Once the likeliest is well known, it remains to rule out the others.
            known = len(self._rounds(top)) >= _MOST or top in self.failed or odds[top] > _PROVEN
            hope = others[0] if known else top
            if hope in self.failed:
                break
            reference = top if known else others[0] if top == leader else leader
            await self._advance(estimates, reference, hope, _field(estimates, leader))
        ahead = estimates.difference(top, leader)[0] > 0
        return top if ahead and odds[top] > _CREDIBLE else leader

    def scores(
        self, leader: int, challenger: int, earlier: Mapping[int, float]
    ) -> dict[int, float]:
        """Return the two programs' estimated scores.

        Timed scores are put on the scale of the `earlier` estimates, so that they can be compared
        with those whatever the machine's load is now.
        """
        leader = leader if self._rounds(leader) else challenger
        means, sign = self._estimates(leader, challenger).means, self._sign
        shifts = [
            _scaled(earlier[program], sign) - mean
            for program, mean in means.items()
            if self._timed and program in earlier and (not sign or earlier[program] * sign > 0)
        ]
        shift = median(shifts or [0.0])
        if self._ties(leader, challenger):  # Its few seeds are then no reason to rate it apart.
            means = means | {challenger: means[leader]}
        return {
            program: _unscaled(means[program] + shift, sign) for program in (leader, challenger)
        }

    def noise(self, leader: int, score: float) -> tuple[float, float]:
        """Return the deviations of a reading's own noise and of the drift, at that `score`."""
        if not self._rounds(leader):
            return 0.0, 0.0
        estimates, scale = self._estimates(leader, leader), abs(score) if self._sign else 1.0
        return scale * estimates.deviation, scale * estimates.drift


def _field(estimates: Estimates, leader: int) -> int | None:
    """Return what programs are set against: their mean, unless the leader's score is certain."""
    return None if estimates.is_noisy(leader) else leader


def _odds_of_gain(estimates: Estimates, leader: int) -> dict[int, float]:
    """Return each program's log likelihood ratio of being a visible gain ahead of the field.

    The field is the mean of the programs, or one visible gain behind the leader if that is more.
    """
    gain, field, odds = VISIBLE * estimates.deviation, _field(estimates, leader), {}
    lead, error = estimates.difference(leader, field)
    offset = max(lead - error - gain, 0)
    for program in estimates.means:
        lead, error = estimates.difference(program, field)
        if error:
            odds[program] = gain / error * (lead - offset - gain / 2) / error
        else:
            odds[program] = 0.0 if program == leader else math.copysign(1e9, lead or -1)
    return odds


def _scaled(score: float, sign: int) -> float:
    return sign * math.log(sign * score) if sign else score


def _unscaled(value: float, sign: int) -> float:
    return sign * math.exp(sign * value) if sign else value
