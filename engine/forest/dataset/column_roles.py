"""Finds the columns that number the rows, say when a row was recorded, or say of whom.

No single sign tells a booking date from a birth date, or a patient from a store, so signs are
added up as votes, and a name is one sign among several. `split_choice` then tests whether ignoring
such a column would flatter the score.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evogrove.engine.forest.dataset.sampling import sample_rows
from evogrove.engine.forest.dataset.schema import Column
from evogrove.engine.text.wording import name_words

ENOUGH_VOTES = 2
_LONG_SPAN = 15 * 365  # days
_MAX_ROWS = 200_000
_MAX_COLUMNS = 40


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CLOCK = _words(
    "t ts time timestamp datetime date epoch day week month quarter year period step cycle wave"
)
_CYCLIC = _words("time day week month quarter")
_FILLER = _words("id num no nr number index idx of unix fiscal calendar")
_NAMING = _words("name key uuid guid ref hash")
_EVENT = _words(
    "date timestamp datetime created recorded logged observed measured order ordered sale sold "
    "transaction purchase booking arrival event visit posted invoice"
)
_ATTRIBUTE = _words(
    "birth birthdate birthday dob born hire hired hiring joined join founded built established "
    "expiry expires expiration due since release released manufactured graduation"
)
_INDIVIDUAL = _words(
    "patient subject participant person respondent user customer client member student employee "
    "child household family account basket cart order invoice session trip case sample specimen "
    "animal speaker author player driver device machine engine unit entity individual recording"
)
_RECURRING = _words(
    "store shop branch site country state region city town county district zip zipcode postcode "
    "postal brand make model product item sku category type class group segment department dept "
    "division channel title job occupation neighborhood neighbourhood code agent carrier airport "
    "station age count status"
)


@dataclass(frozen=True)
class ColumnSigns:
    """The signs in one column of the task file. `targets` is (rows, T), with mean 0."""

    column: Column
    values: np.ndarray
    targets: np.ndarray

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(
            re.sub(r"(?<=\w{4})id$", "", word) for word in name_words(self.column.name)
        )

    @cached_property
    def whole(self) -> bool:
        """Whether the values are codes or whole numbers, and are mostly there."""
        sample = self.values[sample_rows(len(self.values), 2000)]
        known = sample[~np.isnan(sample)]
        return len(known) > 0.9 * len(sample) and not (known % 1).any()

    @cached_property
    def levels(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct values in rising order, and the place of each row's among them."""
        return np.unique(self.values, return_inverse=True)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.levels[1])

    @cached_property
    def ordered(self) -> bool:
        """Whether the file runs along the column: roughly as a whole, or in long stretches."""
        steps = np.sign(np.diff(self.values[:_MAX_ROWS]))
        if not (changes := steps[np.abs(steps) == 1]).size:
            return False
        rows = sample_rows(len(self.values), 2000)
        ranks = self.values[rows].argsort(kind="stable").argsort()
        spread = len(np.unique(self.values[rows])) >= 20
        return abs(changes.mean()) > 0.8 or (spread and abs(np.corrcoef(rows, ranks)[0, 1]) > 0.95)

    @property
    def monotone(self) -> bool:
        steps = np.diff(self.values)
        return bool((steps >= 0).all() or (steps <= 0).all())

    @property
    def is_clock(self) -> bool:
        """Whether the name is that of a time, or the values are calendar years."""
        core = self.words - _FILLER
        if core & _ATTRIBUTE:
            return False
        plain = self.column.kind == "number" and self.whole and not self.column.offset
        if plain and 1900 <= np.nanmin(self.values) <= np.nanmax(self.values) <= 2100:
            return True
        return bool(core) and (core <= _CLOCK or bool(core & {"date", "timestamp", "datetime"}))

    @cached_property
    def days(self) -> np.ndarray | None:
        """The distinct values in days, if they are dates or look like Unix times."""
        if self.column.kind == "date":
            return self.levels[0]
        for per_day in (86_400, 86_400_000):
            if self.column.kind == "number" and 7300 < self.column.offset / per_day < 25_000:
                return self.levels[0] / per_day
        return None

    @cached_property
    def numbers_the_rows(self) -> bool:
        """Whether whole numbers lie so close, and never repeat, that no measurement would."""
        rows = len(self.values)
        if self.column.kind not in ("number", "id") or not self.whole or self.days is not None:
            return False
        # Measurements would repeat, as birthdays do, with probability 1 - exp(-rows² / 2 range).
        crowded = rows**2 > 24 * (float(np.ptp(self.values)) + 1)
        return crowded and len(self.counts) == rows

    @cached_property
    def drifts(self) -> bool:
        """Whether the target wanders from one value to the next, beyond any smooth trend."""
        if (distinct := len(self.counts)) < 20:
            return False
        for bins in {min(distinct, 50), min(distinct, 1000)}:
            cell = self.levels[1] * bins // distinct
            size = np.bincount(cell)
            place = np.bincount(cell, np.nan_to_num(self.values, nan=np.nanmax(self.values))) / size
            means = np.bincount(cell, self.targets[:, 0]) / size
            trend = np.polynomial.Polynomial.fit(place, means, 4, w=np.sqrt(size))
            rest = (means - trend(place)) * np.sqrt(size)
            if rest[1:] @ rest[:-1] * np.sqrt(bins) > 3.5 * (rest @ rest):
                return True
        return False

    def _follows_a_curve(self) -> bool:
        """Return whether the target is a smooth function of the column, as on a measured grid.

        Over twice the lag, the variance of a change grows twofold in a random walk, and fourfold
        on a curve. Noise adds the same at every lag.
        """
        cell = self.levels[1] * min(len(self.counts), 200) // len(self.counts)
        means = np.bincount(cell, self.targets[:, 0]) / np.bincount(cell)
        one, two, four = (np.var(means[lag:] - means[:-lag]) for lag in (1, 2, 4))
        return bool(four - two > 3 * (two - one))

    def time_votes(self) -> int:
        """Return the votes for a time of record, as against a date or number of another kind."""
        if self.column.kind not in ("date", "number") or np.isnan(self.values).mean() > 0.02:
            return 0
        if self.days is None:
            if self.is_clock:
                # Months or hours that come round again do not order the rows.
                distinct = len(self.counts)
                in_order = self.ordered and (
                    distinct > 60 or self.monotone or not self.words & _CYCLIC
                )
                return 1 + ((in_order and distinct >= 5) or (distinct > 60 and self.drifts))
            if not (self.whole and self.ordered):
                return 0
            # In a panel the time starts again with each entity, and runs through most of its range.
            rises = np.count_nonzero(np.diff(self.values) > 0)
            stretches = 1 + min(rises, np.count_nonzero(np.diff(self.values) < 0))
            return 2 * bool(
                len(self.counts) * stretches <= 2 * len(self.values)
                and not self.numbers_the_rows
                and self.drifts
                and not self._follows_a_curve()
            )
        days = self.days[~np.isnan(self.days)]
        if len(days) < 5:
            return 0
        gaps, share = np.diff(days), np.cumsum(self.counts[: len(days)]) / len(self.values)
        long = np.ptp(days) > _LONG_SPAN
        signs = [
            (2, self.ordered),
            (2, self.drifts),
            (-3, self.words & _ATTRIBUTE),
            (2, self.words & _EVENT and not self.words & _ATTRIBUTE and not long),
            (2, np.mean(gaps % 1 > 1e-3) > 0.5 and not long),  # times of day
            (1, long and gaps.max() < 4 * np.median(gaps)),  # a regular series
            (-1, long),
            (-1, long and np.abs(share - (days - days[0]) / np.ptp(days)).max() > 0.15),
        ]
        return sum(votes for votes, shown in signs if shown)

    @cached_property
    def repeats(self) -> bool:
        """Whether the column could name entities: many codes, which rows often share."""
        if self.column.kind not in ("category", "id", "number") or not self.whole:
            return False
        shared = self.counts[self.counts > 1].sum() / len(self.values)
        return len(self.counts) >= 8 and shared > 0.1 and self.counts.max() < 0.5 * len(self.values)

    def entity_votes(self, others: list[np.ndarray], times: np.ndarray | None) -> int:
        """Return the votes for individuals that new rows will not meet again.

        `others` are the other columns, and `times` is the time of record if there is one.
        """
        if not self.repeats:
            return 0
        codes, entities, rows = self.levels[1], len(self.counts), len(self.values)
        if self.words & _RECURRING:
            return 0
        named = bool(self.words & _INDIVIDUAL) and self.words <= _INDIVIDUAL | _FILLER | _NAMING
        contiguous = np.count_nonzero(np.diff(codes)) < entities + 0.1 * (rows - entities)
        fingerprint = self._has_fingerprint(others)
        attributes = fingerprint or self._has_attributes(others)
        # A measurement repeats too, so a number needs a further sign that it is a code, and
        # neighbouring codes have unrelated targets.
        if self.column.kind == "number" and not (named or fingerprint):
            means = np.bincount(codes, self.targets[:, 0]) / self.counts
            if not (contiguous or attributes) or np.diff(means).var() < 0.5 * means.var():
                return 0
        signs = [
            (3, named),
            (1, contiguous),
            (1, entities >= 50 and rows <= min(20, entities / 5) * entities),
            (1, self._within_share() < 0.15),
            (1, attributes),
            # A few large levels beside many small ones are the mark of a category.
            (-1, self.counts.var() > 2 * self.counts.mean() ** 2),
            (-1, entities < 20 and not named),
            (-2, times is not None and self.persists(times)),
        ]
        return sum(votes for votes, shown in signs if shown)

    def persists(self, times: np.ndarray) -> bool:
        """Whether the latest rows are mostly of entities that earlier rows have met."""
        late, codes = times > np.nanquantile(times, 0.8), self.levels[1]
        return bool(late.any() and np.isin(codes[late], codes[~late]).mean() > 0.5)

    def _within_share(self) -> float:
        """Return the target's variance within entities, as a share of all of its variance."""
        codes = self.levels[1]
        means = np.stack([np.bincount(codes, y) for y in self.targets.T], 1) / self.counts[:, None]
        within = np.square(self.targets - means[codes]).sum() / (len(codes) - len(self.counts))
        return float(within / self.targets.var(0).sum())

    @cached_property
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Some rows in the column's order, ties shuffled, and whether each equals the next."""
        rows = np.random.default_rng(0).permutation(sample_rows(len(self.values), _MAX_ROWS // 10))
        rows = rows[self.values[rows].argsort(kind="stable")]
        return rows, np.diff(self.values[rows]) == 0

    def _has_attributes(self, others: list[np.ndarray]) -> bool:
        """Return whether another column varies between entities, and never within one."""
        rows, same = self._neighbours
        changes = (np.abs(np.diff(other[rows])) > 0 for other in others)
        return same.sum() > 20 and any(not c[same].any() and c[~same].mean() > 0.3 for c in changes)

    def _has_fingerprint(self, others: list[np.ndarray]) -> bool:
        """Return whether two other columns vary mostly between entities, as voices do.

        Columns that follow a number's own order do not count, since it is then a measurement.
        """
        rows, same = self._neighbours
        if same.sum() <= 20 or same.all():
            return False
        telling = 0
        for index in sample_rows(len(others), _MAX_COLUMNS):
            other = np.nan_to_num(others[index][rows]).astype(np.float64)
            ranks = np.searchsorted(np.sort(other), other)
            changes = np.square(np.diff(ranks)) / 2
            telling += changes[same].mean() < 0.5 * min(changes[~same].mean(), ranks.var())
        return bool(telling >= 2)
