"""The contract between the workspace and a kind of run, tried with a kind that keeps a sum."""

from contextlib import asynccontextmanager

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evogrove.engine.errors import UserError
from evogrove.engine.runs.kinds import KINDS, open_run
from evogrove.engine.runs.search import Search
from evogrove.engine.store import Draw, Pending, Proposal, Setup, StoredOutcome, open_store
from evogrove.engine.workspace import jobs
from evogrove.engine.workspace.serving import open_workspace

pytestmark = pytest.mark.anyio


def add(amount, island=0, key=None, gate=None):
    detail = {"gate": gate}
    return Proposal(text=str(amount), island=island, lane=f"{island}", key=key, detail=detail)


@pytest.fixture
def sums(monkeypatch):
    class Sums(Search):
        """Each island has a total. A step adds to it, and is kept unless it adds over 100."""

        gates = {name: anyio.Event() for name in ("began", "open", "rested")}  # noqa: RUF012

        def __init__(self, run):
            super().__init__(run)
            self.totals = [(0, 0)] * run.record.islands

        async def evaluate(self, submission, compute):
            proposal = submission.proposal
            if proposal.role == "seed":
                return StoredOutcome(status="accepted", score=0, kept=True)
            if proposal.role == "job":
                for _ in range(3):
                    number, _ = await compute.submit(self.run, add(1))
                    await self.run.settled(number)
                return StoredOutcome(status="done")
            total, last = self.totals[proposal.island]
            if proposal.detail["gate"]:
                self.gates["began"].set()
                await self.gates["open"].wait()
            await anyio.sleep(0.001)
            total, kept = total + int(proposal.text), int(proposal.text) <= 100
            if not kept:
                return StoredOutcome(status="rejected", score=total)
            return StoredOutcome(
                status="accepted", score=total, kept=True, state=b"%d" % total, drop_states=[last]
            )

        def absorb(self, submission):
            if submission.outcome.kept and submission.number:
                total = int(submission.outcome.score)
                self.totals[submission.proposal.island] = (total, submission.number)

        def draw(self, rng, island):
            return Draw(island=island, parent=int(rng.integers(10**9)))

        async def finish(self, compute):
            return StoredOutcome(
                status="done", detail={"totals": [total for total, _ in self.totals]}
            )

        async def write_interim(self, machines, folder):
            return []

        async def rest(self):
            self.gates["rested"].set()

    monkeypatch.setitem(KINDS, "sums", Sums)
    return Sums


@pytest.fixture
def server(tmp_path, sums):
    @asynccontextmanager
    async def start():
        with anyio.fail_after(60):
            async with open_store(tmp_path) as store, open_workspace(store, unconfined=True) as one:
                yield one

    return start


async def start_run(workspace, seed=0):
    async def create(folder):
        return Setup(settings={}, holdout="the same")

    run = await workspace.start("sums", "sums", create, islands=2, seed=seed)
    await run.settled(0)
    return run


async def outcome(workspace, run, proposal):
    number, _ = await workspace.submit(run, proposal)
    return (await run.settled(number)).outcome


async def test_a_lane_is_evaluated_in_order_across_servers(server):
    async with server() as first, server() as second:
        run = await start_run(first)
        other = await second.run(run.id)
        for _ in range(4):
            await first.submit(run, add(1))
            await second.submit(other, add(10))
        scores = [(await other.settled(number)).outcome.score for number in range(1, 9)]
        assert scores == [1, 11, 12, 22, 23, 33, 34, 44]
        assert (await first.run(run.id)).bests == other.bests


async def test_lanes_run_at_once_and_finish_waits_for_them(server, sums):
    async with server() as workspace:
        run = await start_run(workspace)
        await workspace.submit(run, add(5, gate=True))
        assert (await outcome(workspace, run, add(7, island=1))).score == 7
        finish = await workspace.finish(run)
        with pytest.raises(UserError, match="closed by finish_run"):
            await workspace.submit(run, add(1))
        assert await workspace.store.times_opened("the same") == 0
        sums.gates["open"].set()
        await run.settled(finish)
        assert (await workspace.store.run(run.id)).result == {"totals": [5, 7]}
        assert await workspace.finish(run) == finish
        assert await workspace.store.times_opened("the same") == 1
        assert await workspace.store.times_opened("another") == 0
        await sums.gates["rested"].wait()


async def test_an_idle_run_rests(server, sums, monkeypatch):
    monkeypatch.setattr(jobs, "IDLE_SECONDS", 0)
    async with server() as workspace:
        await start_run(workspace)
        await sums.gates["rested"].wait()


async def test_only_a_kept_outcome_is_the_best_and_old_states_are_dropped(server):
    async with server() as workspace:
        run = await start_run(workspace)
        for amount in (2, 3, 500):
            await outcome(workspace, run, add(amount))
        assert (run.best, run.best_score) == (2, 5)
        assert (await workspace.store.run(run.id)).best_score == 5
        assert [await workspace.store.state(run.id, n) for n in (1, 2, 3)] == [None, b"5", None]
        assert await workspace.store.scores(run.id) == [(0, 1), (2, 1), (5, 1), (505, 0)]


async def test_a_key_is_evaluated_once_but_a_job_may_run_again_once_done(server):
    async with server() as workspace:
        run = await start_run(workspace)
        assert await workspace.submit(run, add(4, key="a")) == (1, False)
        await run.settled(1)
        assert await workspace.submit(run, add(4, key="a")) == (1, True)
        await workspace.submit(run, add(0, gate=True))
        job = Proposal(role="job", key="job")
        assert await workspace.submit(run, job) == (3, False)
        assert await workspace.submit(run, job) == (3, True)
        run.search.gates["open"].set()
        await run.settled(3)
        assert (await outcome(workspace, run, job)).status == "done"
        assert (run.steps, run.best_score) == (8, 10)


async def test_a_bug_gets_no_score_and_the_work_may_be_sent_again(server):
    async with server() as workspace:
        run = await start_run(workspace)
        failed = await outcome(workspace, run, add("no number", key="a"))
        assert (failed.status, failed.score) == ("failed", None)
        assert "A bug in evogrove" in failed.error
        assert (await outcome(workspace, run, add(1, key="a"))).score == 1


async def test_stopping_cleanly_is_not_a_crash(server, sums):
    async with server() as workspace:
        run = await start_run(workspace)
        await workspace.submit(run, add(9, gate=True))
    for _ in range(jobs.MAX_CRASHES + 1):
        sums.gates["began"] = anyio.Event()
        async with server():
            await sums.gates["began"].wait()
    sums.gates["open"].set()
    async with server() as workspace:
        assert (await (await workspace.run(run.id)).settled(1)).outcome.score == 9


async def test_draws_depend_on_the_seed_and_not_on_the_server(server, tmp_path):
    async with server() as first, server() as second:
        alone, shared, other = [await start_run(first, seed) for seed in (5, 5, 6)]
        expected = [await alone.draw(0) for _ in range(4)]
        views = [shared, await second.run(shared.id)] * 2
        assert [await view.draw(0) for view in views] == expected
        assert len({draw for _, draw in expected}) == 4
        assert await other.draw(0) != expected[0]
    async with open_store(tmp_path) as store:
        assert await (await open_run(store, shared.id)).find_draw("p2") == expected[1][1]


async def test_a_run_that_cannot_be_created_leaves_nothing(server, tmp_path):
    async def create(folder):
        (folder / "half").touch()
        raise UserError("No such column.")

    async with server() as workspace:
        with pytest.raises(UserError, match="No such column"):
            await workspace.start("sums", "sums", create, 1, 0)
        assert await workspace.store.runs() == list((tmp_path / "runs").iterdir()) == []


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([None, "x", "y", "finish"]))))
def test_work_is_ready_when_nothing_earlier_blocks_it(specs):
    pending = [
        Pending(run, number, *(("finish", None) if lane == "finish" else ("step", lane)), None, 0)
        for number, (run, lane) in enumerate(specs)
    ]

    def blocks(earlier, work):
        shares_lane = work.lane is not None and work.lane == earlier.lane
        return earlier.run == work.run and (work.role == "finish" or shares_lane)

    expected = [w for w in pending if not any(blocks(e, w) for e in pending[: w.number])]
    assert list(jobs.ready(pending)) == expected


async def test_the_folder_of_a_run_that_a_dead_server_was_creating_is_removed(server, tmp_path):
    async with server() as first:
        committed = (await start_run(first)).id
        for run_id in ("abandoned", "in-progress"):
            (tmp_path / "runs" / run_id / "data").mkdir(parents=True)
        for run_id in ("abandoned", committed):
            (tmp_path / "servers" / f"dead.{run_id}").touch()
        with first.locks.drafting("in-progress"):
            async with server() as second:
                other = (await start_run(second)).id
    assert {path.name for path in (tmp_path / "runs").iterdir()} == {
        *(committed, other, "in-progress")
    }
    assert not list((tmp_path / "servers").iterdir())


async def test_a_full_queue_refuses_steps_but_not_repeats_or_the_finish(server, sums, monkeypatch):
    monkeypatch.setattr("evogrove.engine.runs.run.MAX_PENDING", 2)
    async with server() as workspace:
        run = await start_run(workspace)
        for key in "ab":
            await workspace.submit(run, add(1, key=key, gate=True))
        with pytest.raises(UserError, match="2 submissions pending"):
            await workspace.submit(run, add(1))
        assert await workspace.submit(run, add(1, key="a")) == (1, True)
        finish = await workspace.finish(run)
        sums.gates["open"].set()
        assert (await run.settled(finish)).outcome.detail == {"totals": [2, 0]}
