"""Keeps the warm parent processes on the server's side, and asks them for workers."""

import os
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Self

import anyio

from evogrove.engine.errors import UserError
from evogrove.engine.sandbox import scratch
from evogrove.engine.sandbox.child import THREAD_VARIABLES
from evogrove.engine.sandbox.jobs import Job, ResourceLimits
from evogrove.engine.sandbox.worker import Worker, WorkerError, WorkerLost, output_file, tail

_START_SECONDS = 300.0  # the first import of torch from a cold disk is slow
_DEFAULT_LIMITS = ResourceLimits()
_INHERITED = (
    "LD_LIBRARY_PATH",
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONNOUSERSITE",
    "CUDA_DEVICE_ORDER",
)
_ADVICE = (
    "Confinement needs macOS, or Linux 5.13 or later with Landlock enabled and libseccomp (on "
    "Windows, use WSL2). To run code with all your own access to files and the network, pass "
    "--unconfined."
)


class Sandbox:
    """A sandbox starts confined workers. Use it as an async context manager, from any task.

    `hidden` names folders, such as the workspace, that stay unreadable even where they lie among
    the installed libraries.
    """

    def __init__(self, unconfined: bool = False, hidden: Iterable[Path] = ()) -> None:
        self.confined = not unconfined
        self._hidden = list(hidden)
        self._parents: dict[frozenset[str], _WarmParent] = {}
        self._workers: set[Worker] = set()
        self._checking = anyio.Lock()
        self._checked = unconfined
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._closed = True
        for parent in self._parents.values():
            parent.stop()
        for worker in list(self._workers):
            await worker.close()

    async def check(self) -> None:
        """Prove once that confinement holds here, or raise UserError."""
        if self._checked:
            return
        async with self._checking:
            if not self._checked:
                if problem := await self._self_test():
                    raise UserError(f"Code cannot be run safely here: {problem}. {_ADVICE}")
                self._checked = True

    async def start(
        self,
        service: str,
        *,
        limits: ResourceLimits = _DEFAULT_LIMITS,
        preload: Iterable[str] = (),
        readable: Iterable[Path] = (),
        hidden: Iterable[Path] = (),
        runnable: Iterable[Path] = (),
        python: str = "",
        threads: int = 1,
        gpu: int | None = None,
        wait: bool = True,
    ) -> Worker:
        """Start a confined process that serves the class `service` ("package.module:Class").

        The class is built with one argument, `report`, which sends a plain value to the server.
        If that fails, WorkerLost is raised: here, or without `wait` by the first call.
        """
        await self.check()
        job = Job(
            service=service,
            limits=limits,
            readable=[os.path.realpath(path) for path in readable],
            hidden=[os.path.realpath(path) for path in (*self._hidden, *hidden)],
            threads=threads,
            gpu=None if gpu is None else _visible_device(gpu),
            runnable=[os.path.realpath(path) for path in runnable],
            python=python,
        )
        worker = self._fork(job, frozenset(preload))
        if wait:
            try:
                await worker.call("", timeout=_START_SECONDS)
            except WorkerLost:
                if not (await worker.close()).interrupted:
                    raise
                worker = self._fork(job, frozenset(preload))
                await worker.call("", timeout=_START_SECONDS)
        return worker

    def warm(self, preload: Iterable[str]) -> None:
        """Begin importing what a later `start` will preload, without waiting for it."""
        self._parent(frozenset(preload))

    def _parent(self, preload: frozenset[str]) -> "_WarmParent":
        if self._closed:
            raise WorkerLost("is closed", subject="The sandbox")
        parent = self._parents.get(preload)
        if parent is None or not parent.alive:
            if parent is not None:
                parent.stop()
            parent = self._parents[preload] = _WarmParent(preload, self.confined)
        return parent

    def _fork(self, job: Job, preload: frozenset[str]) -> Worker:
        parent = self._parent(preload)
        worker = Worker(job, parent.control, partial(self._forget, parent))
        self._workers.add(worker)
        return worker

    def _forget(self, parent: "_WarmParent", worker: Worker, parent_lost: bool) -> str:
        self._workers.discard(worker)
        if not parent_lost:
            return ""
        parent.stop()
        return parent.final_output

    async def _self_test(self, again: bool = True) -> str:
        """Try what confinement must refuse, and return what is wrong, or "" if nothing is."""
        job = Job("evogrove.engine.sandbox.selftest:Probe", ResourceLimits(), [], [], 1, None)
        worker = self._fork(job, frozenset())
        parent = self._parents[frozenset()]
        outside = parent.root / "outside"  # beside the job's folder, so it is cleaned up alike
        try:
            await worker.call("", timeout=_START_SECONDS)
            outside.touch()
            escapes = await worker.call("escapes", {"outside": str(outside)})
        except (WorkerLost, WorkerError) as error:
            problem = str(error).splitlines()[-1].rstrip(".")
        else:
            problem = f"a confined process could still {', '.join(escapes)}" if escapes else ""
        finally:
            ending = await worker.close()
            parent.stop()
        return await self._self_test(False) if problem and ending.interrupted and again else problem


class _WarmParent:
    """A parent process ends by itself when `control` closes, however the server dies."""

    def __init__(self, preload: frozenset[str], confined: bool) -> None:
        self.final_output = ""
        self._log = output_file()
        self.control, theirs = socket.socketpair()
        self.root = scratch.new_name()
        mode = "confined" if confined else "unconfined"
        arguments = [str(theirs.fileno()), str(self.root), mode, *sorted(preload)]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "evogrove.engine.sandbox.parent", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                cwd="/",
                env=_environment(),
                start_new_session=True,  # so that it survives the server's group to clean up
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        if self._log.closed:
            return
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self.control.close()
        scratch.remove(self.root)
        with self._log:
            self.final_output = tail(self._log)


def _environment() -> dict[str, str]:
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **dict.fromkeys(THREAD_VARIABLES, "1"),  # a pool of threads does not survive a fork
        "GOMP_SPINCOUNT": "10000",  # by default idle threads spin, on cores that others need
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
        "LANG": "C.UTF-8",
        "PYTHONUTF8": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONUSERBASE": site.getuserbase(),
        "TMPDIR": tempfile.gettempdir(),
        "CUDA_VISIBLE_DEVICES": "",
        "MALLOC_ARENA_MAX": "2",  # each arena reserves 64 MB of the memory limit
        "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",  # or macOS aborts some forks
    }


def _visible_device(index: int) -> str:
    """Return CUDA's name for the `index`th of the devices that the server can see."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return str(index)
    devices = [name.strip() for name in visible.split(",") if name.strip()]
    if index >= len(devices):
        raise UserError(
            f"GPU {index} was asked for, but CUDA_VISIBLE_DEVICES is {visible!r}. "
            "Choose one of those, counting from 0, or the CPU."
        )
    return devices[index]
