"""The SQLite file: its format, its connections and its transactions."""

import os
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import aiosqlite
import anyio
from filelock import FileLock

from evogrove.engine.errors import UserError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"evog")
BUSY_SECONDS = 30
_RETRY_SECONDS = 0.002


class StoreError(UserError):
    """The database cannot be read or written."""


class Damaged(StoreError):
    def __init__(self, path: Path, sign: object) -> None:
        super().__init__(
            f"The database {path} is damaged ({sign}) and was left as it is. Restore it from a "
            "backup, move it away, or choose another --workspace."
        )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Turn errors that come from the file's state, not from a bug, into ones that name it."""
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        if str(error).startswith("Could not decode"):  # the module gives this one no code
            raise Damaged(path, "some of its text is garbled") from error
        raise StoreError(
            f"Cannot use the database {path}: {error}. Check the disk's free space and the "
            "folder's permissions, or choose another --workspace."
        ) from error
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise Damaged(path, error) from error


def _connect(path: Path, mode: Literal["ro", "rwc"]) -> sqlite3.Connection:
    """Connect. The last to close copies the write-ahead log into the file, unless it is "ro"."""
    address = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(
        address, BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )


def _read_header(path: Path) -> tuple[int, int, int]:
    """Return the application id, the format and the number of tables, or 0s for a new file."""
    if not path.exists():
        return 0, 0, 0
    if not path.stat().st_size and any(path.parent.glob("runs/*")):
        raise Damaged(path, "it is empty, though the workspace has runs")
    # Only a creation that was cut off leaves a journal, and undoing it takes a writer.
    with closing(_connect(path, "rwc" if Path(f"{path}-journal").exists() else "ro")) as connection:
        return connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()


def _prepare(path: Path) -> None:
    """Create the database if there is none. Refuse, without writing, one that is not ours."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # SQLite does not wait for its own lock when it changes the journal mode.
    with FileLock(f"{path}.lock"):
        application, version, tables = _read_header(path)
        if not (application or version or tables):
            schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
            with closing(_connect(path, "rwc")) as connection:
                connection.executescript(
                    f"PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {schema}"
                    f"PRAGMA application_id = {APPLICATION_ID};"
                    f"PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                )
        elif application != APPLICATION_ID:
            raise StoreError(
                f"{path} is another program's database and was left as it is. "
                "Choose another --workspace."
            )
        elif version != FORMAT_VERSION:
            raise StoreError(
                f"The database {path} has format {version}, and this evogrove reads format "
                f"{FORMAT_VERSION}. It was left as it is. Upgrade evogrove, or choose another "
                "--workspace."
            )


class _Connection(NamedTuple):
    """One connection, which is used either directly or through a thread, never both at once."""

    direct: sqlite3.Connection
    threaded: aiosqlite.Connection


class Database:
    """The open database. Whatever may wait for the disk or a lock runs in aiosqlite's threads.

    A statement that touches a few rows runs at once instead: in WAL mode it waits for no other
    server, and the trip to a thread would cost ten times the statement.
    """

    def __init__(
        self, path: Path, scanner: _Connection, reader: _Connection, writer: _Connection
    ) -> None:
        self._path = path
        self._file = path.stat()
        self._scanner = scanner.threaded
        self._reader = reader.direct
        self._writer = writer
        self._writing = anyio.Lock(fast_acquire=True)
        self.damage: Damaged | None = None  # once any is seen, nothing more is written

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Name the file in errors, and remember damage."""
        try:
            with _naming(self._path):
                yield
        except Damaged as error:
            self.damage = error
            raise

    @contextmanager
    def parsing(self) -> Iterator[None]:
        """Report a value that does not parse as damage, since SQLite has no checksums."""
        with self.watched():
            try:
                yield
            except ValueError as error:
                raise Damaged(self._path, "one of its records is garbled") from error

    async def read(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        """Fetch a few committed rows that an index finds, without leaving this thread."""
        try:
            return self._reader.execute(sql, values).fetchall()
        except sqlite3.Error:
            with self.watched():  # only now, as entering it costs as much as the statement
                raise

    async def scan(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        """Fetch committed rows that may be many or large, in another thread."""
        with self.watched():
            return list(await self._scanner.execute_fetchall(sql, values))

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[sqlite3.Connection]:
        """Hold the write lock of all servers, so that what `read` gives stays true until the end.

        Once begun it cannot be cancelled. It is on the disk when the block ends.
        """
        async with self._writing:
            with anyio.CancelScope(shield=True), self.watched():
                try:
                    await self._begin()
                    yield self._writer.direct
                    self._check_sound()
                    await self._writer.threaded.commit()
                except BaseException:
                    await self._writer.threaded.rollback()
                    raise

    async def _begin(self) -> None:
        """Take the write lock. Polling often keeps a busy server from starving the others."""
        deadline = anyio.current_time() + BUSY_SECONDS
        while True:
            try:
                self._writer.direct.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not busy or anyio.current_time() > deadline:
                    raise
            await anyio.sleep(_RETRY_SECONDS)

    def _check_sound(self) -> None:
        if self.damage:
            raise StoreError(str(self.damage))
        # SQLite would go on committing to a file that nobody can open again.
        if not (self._path.exists() and os.path.samestat(self._file, self._path.stat())):
            raise StoreError(
                f"The database {self._path} was deleted or replaced while this server had it "
                "open, so nothing more is written. Restart the server."
            )


@asynccontextmanager
async def open_database(path: Path) -> AsyncIterator[Database]:
    async def connect(mode: Literal["ro", "rwc"], pragmas: str) -> _Connection:
        direct = _connect(path, mode)
        direct.row_factory = sqlite3.Row
        threaded = await aiosqlite.Connection(lambda: direct, iter_chunk_size=64)
        stack.push_async_callback(close, threaded)
        await threaded.executescript(pragmas)
        return _Connection(direct, threaded)

    async def close(connection: aiosqlite.Connection) -> None:
        with anyio.CancelScope(shield=True):
            await connection.close()

    async with AsyncExitStack() as stack:
        with anyio.CancelScope(shield=True), _naming(path):
            await anyio.to_thread.run_sync(_prepare, path)
            writer = await connect(
                "rwc",
                "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA busy_timeout = 0;",
            )
            scanner, reader = [await connect("ro", "PRAGMA schema_version") for _ in range(2)]
            database = Database(path, scanner, reader, writer)
        try:
            yield database
        finally:
            if database.damage:
                await close(writer.threaded)  # ahead of the readers: see `_connect`
