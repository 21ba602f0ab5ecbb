import sqlite3
from contextlib import closing

import anyio
import pytest

from evogrove.engine.store import Proposal, RunRecord, Setup, StoredOutcome, StoreError, open_store
from evogrove.engine.store.database import FORMAT_VERSION
from evogrove.engine.store.queries import DATABASE_NAME

pytestmark = pytest.mark.anyio

RUN = RunRecord(id="r", kind="k", task="t", islands=1, seed=0, setup=Setup(settings={}), created=0)


async def create(folder):
    async with open_store(folder) as store, store.transaction() as transaction:
        await transaction.add_run(RUN)
    return folder / DATABASE_NAME


def execute(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql).fetchall()


async def test_commits_are_durable_and_the_format_is_marked(tmp_path):
    path = await create(tmp_path)
    assert execute(path, "PRAGMA journal_mode") == [("wal",)]
    assert execute(path, "PRAGMA user_version") == [(FORMAT_VERSION,)]
    async with open_store(tmp_path) as store, store.transaction() as transaction:
        [(synchronous,)] = transaction._execute("PRAGMA synchronous")
        assert synchronous == 2  # FULL
        assert await store.runs() == [RUN]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(b"a letter, saved over it" * 99), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(65536, b"x")), "is damaged"),
        (lambda path: execute(path, "PRAGMA user_version = 99"), "has format 99"),
        (lambda path: execute(path, "PRAGMA application_id = 0"), "another program's"),
    ],
)
async def test_a_database_that_cannot_be_used_is_named_and_left_alone(tmp_path, spoil, message):
    path = await create(tmp_path)
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message) as caught:
        async with open_store(tmp_path) as store:
            await store.runs()
    assert str(path) in str(caught.value)
    assert path.read_bytes() == before


async def test_an_emptied_database_is_not_taken_for_a_new_one(tmp_path):
    path = await create(tmp_path)
    (tmp_path / "runs" / "r").mkdir(parents=True)
    path.write_bytes(b"")
    with pytest.raises(StoreError, match="is damaged"):
        await create(tmp_path)
    assert path.read_bytes() == b""


@pytest.mark.parametrize("garbled", [b'"settings"!', b'"settings\xff:'])
async def test_damage_met_midway_is_named_and_stops_all_writing(tmp_path, garbled):
    path = await create(tmp_path)
    path.write_bytes(damaged := path.read_bytes().replace(b'"settings":', garbled))
    async with open_store(tmp_path) as store:
        async with store.transaction() as transaction:
            await transaction.set_memorandum("r", 0, "Stays in the write-ahead log.")
        with pytest.raises(StoreError, match=f"{DATABASE_NAME} is damaged"):
            await store.runs()
        with pytest.raises(StoreError, match="is damaged"):
            async with store.transaction() as transaction:
                await transaction.set_memorandum("r", 0, "Refused.")
        assert "Stays" in await store.memorandum("r", 0)
    assert path.read_bytes() == damaged


async def test_nothing_is_acknowledged_into_a_deleted_database(tmp_path):
    async with open_store(tmp_path) as store:
        (tmp_path / DATABASE_NAME).unlink()
        with pytest.raises(StoreError, match="deleted or replaced"):
            async with store.transaction() as transaction:
                await transaction.add_run(RUN)


async def test_closing_leaves_all_in_one_file(tmp_path):
    copy = tmp_path / "a copy? 100%"
    copy.mkdir()
    (await create(tmp_path)).rename(copy / DATABASE_NAME)
    async with open_store(copy) as store:
        assert await store.runs() == [RUN]


async def test_writers_that_start_together_lose_nothing(tmp_path):
    numbers = []

    async def write():
        async with open_store(tmp_path) as store:
            async with store.transaction() as transaction:
                if not await store.runs():
                    await transaction.add_run(RUN)
            for _ in range(20):
                async with store.transaction() as transaction:
                    numbers.append(await transaction.add_submission("r", Proposal(), "me"))

    async with anyio.create_task_group() as tasks:
        for _ in range(4):
            tasks.start_soon(write)
    assert sorted(numbers) == list(range(80))


async def test_a_transaction_that_raises_leaves_nothing(tmp_path):
    async with open_store(tmp_path) as store:
        with pytest.raises(ZeroDivisionError):
            async with store.transaction() as transaction:
                await transaction.add_run(RUN)
                raise ZeroDivisionError
        assert await store.runs() == []


async def test_a_full_disk_is_named_and_the_store_goes_on(tmp_path):
    await create(tmp_path)
    async with open_store(tmp_path) as store:
        with pytest.raises(StoreError, match="disk is full"):
            async with store.transaction() as transaction:
                transaction._execute("PRAGMA max_page_count = 1")
                await transaction.add_submission("r", Proposal(text="x" * 99_999), "me")
        async with store.transaction() as transaction:
            assert await transaction.add_submission("r", Proposal(), "me") == 0


async def test_work_is_settled_once_and_the_log_is_read_across_pages(tmp_path):
    await create(tmp_path)
    async with open_store(tmp_path) as store:
        async with store.transaction() as transaction:
            for _ in range(600):
                await transaction.add_submission("r", Proposal(), "me")
        async with store.transaction() as transaction:
            for work in reversed(await store.pending()):
                await transaction.settle(work, StoredOutcome(status="scored", score=work.number))
            await transaction.settle(work, StoredOutcome(status="failed"))
        assert [e.outcome.score async for e in store.events("r", 10)] == list(range(589, -1, -1))
        assert (await store.run("r")).steps == 600
