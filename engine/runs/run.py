"""One run, as one server sees it: its memory follows the log in the store."""

import math
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Generic, Protocol, TypeVar

import anyio
import numpy as np

from evogrove.engine.concepts import Guide, SelectionSettings
from evogrove.engine.errors import UserError
from evogrove.engine.store import Draw, Move, Proposal, RunRecord, Settled, Store, Submission
from evogrove.engine.store.queries import Transaction
from evogrove.engine.text.options import Settings, pick_settings

SEED = 0  # the number of a run's first submission
MAX_MEMORANDUM = 6_000  # characters
MAX_SUMMARY = 2_000
MAX_PENDING = 1_000
POLL_SECONDS = 0.1  # how soon another server's work is noticed by a call that waits for it


def submission_id(number: int) -> str:
    return f"s{number}"


def parse_id(text: str, prefix: str) -> int | None:
    match = re.fullmatch(rf"{prefix}([0-9]{{1,15}})", text.strip().lower())
    return int(match[1]) if match else None


class _Searching(Protocol):
    """The methods of `Search` that a run calls."""

    def absorb(self, submission: Settled) -> None: ...

    def revise(self, estimates: dict[int, float]) -> None: ...

    def beats(self, score: float, best: float) -> bool: ...

    def draw(self, rng: np.random.Generator, island: int) -> Draw: ...


SearchT = TypeVar("SearchT", bound=_Searching, covariant=True)


class Run(Generic[SearchT]):
    """A run whose `search` is of one kind, as in `Run[ForestSearch]`.

    A higher score is always better here, and `record.shown` restores the task's own sign.
    """

    def __init__(self, store: Store, record: RunRecord, kind: Callable[["Run"], SearchT]) -> None:
        self.store = store
        self.record = record  # as it was when the run was opened
        self.id = record.id
        self.folder = store.run_folder(record.id)
        self.guide = Guide(self.settings(SelectionSettings), record.islands)
        self.steps = 0
        self.bests: dict[int, float] = {}  # the submissions that were the best in their time
        self.seed_score: float | None = None  # None until the seed has a score
        self.started = False
        self.finished = False
        self._contenders: dict[int, float] = {}  # all that have led, once scores are revised
        self._draws = 0
        self._position = 0
        self._reading = anyio.Lock(fast_acquire=True)
        self._waiting: dict[int, anyio.Event] = {}
        self.search = kind(self)

    def settings(self, model: type[Settings]) -> Settings:
        return pick_settings(model, self.record.setup.settings)

    @property
    def best(self) -> int | None:
        """The number of the last kept submission that beat all before it."""
        return next(reversed(self.bests), None)

    @property
    def best_score(self) -> float | None:
        return next(reversed(self.bests.values()), None)

    async def catch_up(self) -> None:
        """Take in what has been logged since the last call, by any server."""
        async with self._reading:
            async for event in self.store.events(self.id, self._position):
                if isinstance(event, Draw):
                    self.guide.targeted(event.directives)
                    self._draws += 1
                elif isinstance(event, Move):
                    self.guide.move(event.source, event.destination)
                else:
                    self._absorb(event)
                self._position += 1

    def _absorb(self, submission: Settled) -> None:
        role, outcome = submission.proposal.role, submission.outcome
        if role == "step" or (role == "seed" and not outcome.error):
            self.started = True
            self.steps += role == "step"
            if role == "seed":
                self.seed_score = outcome.score
            best = self.best_score
            if (
                outcome.kept
                and outcome.score is not None
                and (best is None or self.search.beats(outcome.score, best))
            ):
                self.bests[submission.number] = outcome.score
            self.search.absorb(submission)
        if outcome.revised:
            self._revise(outcome.revised)
        self.finished |= role == "finish" and not outcome.error
        self.wake(submission.number)

    def _revise(self, estimates: dict[int, float]) -> None:
        """Take in new estimates of noisy scores, which may hand the lead to another submission."""
        self._contenders = self._contenders | self.bests | estimates
        self.seed_score = estimates.get(SEED, self.seed_score)
        self.bests = {}
        for number, score in sorted(self._contenders.items()):
            if (best := self.best_score) is None or self.search.beats(score, best):
                self.bests[number] = score
        self.search.revise(estimates)

    def overtaken_by(self, winner: int, score: float) -> dict[int, float]:
        """Return the revisions that put every earlier leader behind a race's winner."""
        behind = math.nextafter(score, -math.inf)
        leaders = self._contenders | self.bests
        return {n: behind for n, theirs in leaders.items() if n != winner and theirs > behind}

    def wake(self, number: int) -> None:
        """Wake the calls that wait for this submission, so that they read it again."""
        if waiting := self._waiting.pop(number, None):
            waiting.set()

    async def submission(self, number: int) -> Submission:
        submission = await self.store.submission(self.id, number)
        if submission is None:
            raise UserError(
                f"Run {self.id} has no submission {submission_id(number)}. "
                'Pass a submission_id that an earlier call gave, or "best".'
            )
        return submission

    async def settled(self, number: int) -> Settled:
        """Wait until a submission has its outcome, and the run has absorbed it."""
        try:
            while True:
                woken = self._waiting.setdefault(number, anyio.Event())
                submission = await self.submission(number)
                if isinstance(submission, Settled):
                    await self.catch_up()
                    return submission
                with anyio.move_on_after(POLL_SECONDS):
                    await woken.wait()
        finally:
            self.wake(number)

    def find_number(self, name: str) -> int:
        """Return the number of the submission that a `submission_id`, or "best", names."""
        if name.strip().lower() == "best":
            return SEED if self.best is None else self.best
        if (number := parse_id(name, "s?")) is None:
            raise UserError(
                f"{name[:40]!r} is not a submission_id. Pass one that an earlier call gave, "
                'such as "s3", or "best".'
            )
        return number

    def check_island(self, island: int) -> None:
        if not 0 <= island < self.record.islands:
            last = self.record.islands - 1
            choice = f"an island from 0 to {last}" if last else "island 0, its only one"
            raise UserError(f"Run {self.id} has no island {island}. Pass {choice}.")

    async def check_started(self) -> None:
        if self.started:
            return
        seed = await self.submission(SEED)
        if seed.outcome is None:
            raise UserError(
                f"Run {self.id} is still starting. Call get_brief, which waits until it is ready."
            )
        if seed.outcome.error:
            raise UserError(f"Run {self.id} could not start. {seed.outcome.error}")
        await self.catch_up()

    async def check_open(self) -> None:
        """Raise a UserError unless the run takes submissions."""
        if not await self.store.has_run(self.id):
            raise UserError(f"Run {self.id} has been deleted. Call start_run for a new run.")
        await self.check_started()
        if await self.store.is_closed(self.id):
            raise UserError(
                f"Run {self.id} was closed by finish_run and takes no more changes. Call "
                "finish_run again for its result, or start_run for a new run."
            )

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[Transaction]:
        """Begin a transaction on the open run, whose memory is then up to date with the log."""
        async with self.store.transaction() as transaction:
            await self.check_open()
            await self.catch_up()
            yield transaction

    async def add(self, proposal: Proposal, owner: str) -> tuple[int, bool]:
        """Commit work for server `owner`. Return its number, and whether it is a repeat."""
        self.check_island(proposal.island)
        if len(proposal.summary) > MAX_SUMMARY:
            raise UserError(
                f"The summary has {len(proposal.summary):,} characters, and the limit is "
                f"{MAX_SUMMARY:,}. Say what changed in a sentence or two, and submit again."
            )
        async with self.store.transaction() as transaction:
            earlier = await self.store.number_with_key(self.id, proposal.key)
            if earlier is not None:
                return earlier, True
            if proposal.role == "finish":
                await self.check_started()
            else:
                await self.check_open()
                await self._check_room()
            return await transaction.add_submission(self.id, proposal, owner), False

    async def _check_room(self) -> None:
        if await self.store.count_pending(self.id) >= MAX_PENDING:
            raise UserError(
                f"Run {self.id} has {MAX_PENDING:,} submissions pending, which is the limit. Wait "
                "for one with get_submission, and then send this again."
            )

    async def draw(self, island: int) -> tuple[str, Draw]:
        """Draw a parent and directives. Return the draw's `parent_id`, and the draw itself."""
        self.check_island(island)
        async with self._changing() as transaction:
            rng = np.random.default_rng([self.record.seed, self._draws])
            draw = self.search.draw(rng, island)
            return f"p{await transaction.add_draw(self.id, draw)}", draw

    async def find_draw(self, parent_id: str) -> Draw:
        """Return the draw that `parent_id` names. It may also be a submission's id, or "best"."""
        if (position := parse_id(parent_id, "p")) is not None:
            if draw := await self.store.draw(self.id, position):
                return draw
        elif parse_id(parent_id, "s") is not None or parent_id.strip().lower() == "best":
            parent = await self.submission(self.find_number(parent_id))
            if parent.outcome and parent.proposal.role in ("seed", "step"):
                await self.catch_up()
                return Draw(island=parent.proposal.island, parent=parent.number)
        raise UserError(
            f"{parent_id[:40]!r} is not a parent_id of run {self.id}. Pass the one that "
            "get_parent gave, or the submission_id of something that has been evaluated."
        )

    async def move_concept(self, source: str, destination: str) -> None:
        async with self._changing() as transaction:
            self.guide.check_move(source, destination)
            await transaction.add_move(self.id, Move(source=source, destination=destination))
        await self.catch_up()

    async def memorandum(self, island: int) -> str:
        return await self.store.memorandum(self.id, island)

    async def set_memorandum(self, island: int, text: str) -> None:
        self.check_island(island)
        if len(text) > MAX_MEMORANDUM:
            raise UserError(
                f"The memorandum has {len(text):,} characters, and the limit is "
                f"{MAX_MEMORANDUM:,}. The old one stands. Keep the lessons, drop the history "
                "(get_parent shows it), and send it again."
            )
        async with self.store.transaction() as transaction:
            await transaction.set_memorandum(self.id, island, text)
