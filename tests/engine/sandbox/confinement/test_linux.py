"""Each rule of confinement, tried against files, servers and processes that the test sets up."""

import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from evogrove.engine.sandbox import ResourceLimits, WorkerError, WorkerLost
from evogrove.tasks.folders import builtin_tasks

pytestmark = pytest.mark.anyio

REFUSED = "PermissionError|Function not implemented"


@pytest.mark.parametrize(
    "source",
    [
        "open(path).read()",
        "open(path, 'a')",
        "os.listdir(os.path.dirname(path))",
        "os.symlink(path, 'link'); open('link').read()",
        "os.remove(path)",
        "os.rename(path, 'mine')",
        "os.truncate(path, 0)",
        "os.chmod(path, 0o777)",
        "os.utime(path, (0, 0))",
        "os.setxattr(path, 'user.note', b'x')",
        "open(path + '.new', 'w')",
    ],
)
async def test_a_users_file_is_out_of_reach(runner, tmp_path, source):
    path = tmp_path / "private.txt"
    path.write_text("private")
    before = path.stat()
    with pytest.raises(WorkerError, match=REFUSED):
        await (await runner())(source, path=str(path))
    assert path.stat() == before


async def test_readable_paths_can_be_read_but_not_changed(runner, tmp_path):
    path = tmp_path / "data.txt"
    path.write_text("data")
    run = await runner(readable=[tmp_path])
    for source in ("open(path, 'w')", "os.open(path, os.O_TRUNC)", "os.link(path, 'mine')"):
        with pytest.raises(WorkerError, match=REFUSED + "|cross-device"):
            await run(source, path=str(path))
    assert await run("result = open(path).read()") == "data"


async def test_scorers_and_hidden_libraries_cannot_be_read(runner):
    hidden = Path(sysconfig.get_path("stdlib"), "wsgiref")
    run = await runner(hidden=[hidden])
    for path in (hidden / "util.py", builtin_tasks()["circle-packing"] / "score.py"):
        with pytest.raises(WorkerError, match="PermissionError"):
            await run("open(path)", path=str(path))
    assert await run("import colorsys; result = colorsys.ONE_THIRD") == 1 / 3


async def test_scratch_is_private_and_usable(runner):
    first, second = await runner(), await runner()
    source = """
import tempfile
os.mkdir("folder")
with tempfile.NamedTemporaryFile("w", delete=False) as file:
    file.write("kept")
os.rename(file.name, "folder/file")
result = os.path.abspath("folder/file")
"""
    path = await first(source)
    assert Path(path).read_text() == "kept"
    with pytest.raises(WorkerError, match="PermissionError"):
        await second("open(path)", path=path)


@pytest.mark.parametrize("gpu", [None, 0])
@pytest.mark.parametrize(
    ("family", "kind", "source"),
    [
        (socket.AF_INET, socket.SOCK_STREAM, "socket.create_connection(tuple(to))"),
        (socket.AF_INET, socket.SOCK_DGRAM, "socket.socket(type=2).sendto(b'x', tuple(to))"),
        (socket.AF_UNIX, socket.SOCK_SEQPACKET, "socket.socket(1, 5).connect(to)"),
        (socket.AF_UNIX, socket.SOCK_DGRAM, "socket.socketpair(type=2)[0].sendto(b'x', to)"),
    ],
)
async def test_there_is_no_network(
    runner, tmp_path_factory, monkeypatch, family, kind, source, gpu
):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with socket.socket(family, kind) as server:
        local = family == socket.AF_UNIX
        server.bind(str(tmp_path_factory.mktemp("s") / "s") if local else ("127.0.0.1", 0))
        if kind != socket.SOCK_DGRAM:
            server.listen()
        with pytest.raises(WorkerError, match=REFUSED):
            await (await runner(gpu=gpu))(source, to=server.getsockname())


async def test_a_pair_of_packet_sockets_reaches_only_itself(runner, tmp_path_factory):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind(str(tmp_path_factory.mktemp("s") / "s"))
        source = "a, b = socket.socketpair(type=5); a.sendto(b'x', to); result = b.recv(9)"
        assert await (await runner())(source, to=server.getsockname()) == b"x"


@pytest.mark.parametrize(
    "source",
    [
        "os.kill(pid, signal.SIGKILL)",
        "open(f'/proc/{pid}/environ')",
        "open(f'/proc/{pid}/mem')",
        "import resource; resource.prlimit(pid, resource.RLIMIT_NOFILE, (0, 0))",
        "os.setpriority(os.PRIO_PROCESS, pid, 19)",
        "os.sched_setaffinity(pid, [0])",
        "import fcntl; fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid)",
    ],
)
async def test_another_process_is_out_of_reach(runner, source):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        with pytest.raises(WorkerError, match=REFUSED):
            await (await runner())(source, pid=other.pid)
        other.communicate(b"\n")
    assert other.returncode == 0


def test_an_older_kernel_has_signals_refused_by_the_filter_instead(tmp_path):
    script = f"""
import os, py_landlock
from evogrove.engine.sandbox import access
from evogrove.engine.sandbox.confinement import linux
py_landlock.get_abi_version = lambda: 1
runnable, listable = access.installation(())
linux.Linux().confine(access.Access(runnable, listable, (), {str(tmp_path)!r}, False))
import colorsys
os.kill(os.getppid(), 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "line 9" in done.stderr and "PermissionError" in done.stderr


async def test_no_secret_and_no_descriptor_is_inherited(runner):
    await runner()  # a sibling, whose descriptors the parent holds
    run = await runner()
    seen = await run("result = str(os.environ) + open('/proc/self/environ').read()")
    assert "PYTHONHASHSEED" in seen and "a-made-up-secret" not in seen
    source = "result = [n for n in range(256) if os.path.exists(f'/proc/self/fd/{n}')]"
    assert await run(source) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "source",
    [
        "subprocess.run(['true'], start_new_session=True)",
        "subprocess.run(['true'], process_group=0)",
        "os.memfd_create('unaccounted')",
        "import mmap; mmap.mmap(-1, 4096)",
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (-1, -1))",
    ],
)
async def test_the_limits_cannot_be_stepped_around(runner, source):
    with pytest.raises(WorkerError, match=REFUSED + "|not allowed to raise"):
        await (await runner())(source)


async def test_threads_and_child_processes_work_and_are_confined_too(runner, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    source = """
from concurrent.futures import ThreadPoolExecutor
script = f"import numpy; print(numpy.ones(3).sum()); open({path!r})"
with ThreadPoolExecutor() as pool:
    done = pool.submit(subprocess.run, [sys.executable, "-c", script], capture_output=True).result()
result = [done.stdout, done.stderr]
"""
    printed, error = await (await runner())(source, path=str(tmp_path / "private.txt"))
    assert printed == b"3.0\n" and b"PermissionError" in error


HOLD_MEMORY = """
for _ in range(4):
    if os.fork() == 0:
        block = b"x" * 40_000_000
        break
"""
HOLD_MAPS = """
import ctypes
for i in range(4):
    with open("f", "wb+") as file:
        file.write(bytes(3_000_000))
        file.flush()
        ctypes.CDLL(None).mmap(None, 4096, 1, 1, file.fileno(), ctypes.c_long(0))
    os.remove("f")
"""
HOLD_OPEN = """
import tempfile
files = [tempfile.TemporaryFile() for _ in range(4)]
for file in files: file.write(bytes(3_000_000))
"""


@pytest.mark.parametrize(
    ("source", "breach"),
    [
        (HOLD_MEMORY, "memory"),
        ("for i in range(4): open(str(i), 'wb').write(bytes(3_000_000))", "disk"),
        (HOLD_OPEN, "disk"),
        (HOLD_MAPS, "disk"),
        ("for i in range(600): os.mkdir('d' * 9); os.chdir('d' * 9)", "disk"),
        ("print('x' * 2_000_000)", "output"),
        ("kept = [subprocess.Popen(['sleep', '60']) for _ in range(12)]", "processes"),
    ],
    ids=["children", "files", "open files", "mapped files", "deep tree", "output", "processes"],
)
async def test_limits_hold_for_the_whole_group(runner, source, breach):
    run = await runner(limits=ResourceLimits(memory_mb=64, scratch_mb=8, output_mb=1, processes=8))
    folder = await run("result = os.getcwd()")
    with pytest.raises(WorkerLost):
        await run(source + "\ntime.sleep(60)", timeout=20)
    assert (await run.worker.close()).breach == breach
    assert not Path(folder).exists()
