"""Runs the warm parent, a process that imports libraries once and forks a confined child per job.

It never holds a job's code, data or output, since every later fork could read them.

A request is one byte on the control socket that carries three descriptors: the job's status
socket, its channel and its output file. The job is described on the status socket. A further byte
there asks the job to show its stack and stop, and closing it kills the job. Once the job's
processes and files are gone, the parent writes there how it ended.
"""

import gc
import importlib
import os
import selectors
import signal
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psutil

from evogrove.engine.sandbox import child, groups, messages, scratch
from evogrove.engine.sandbox.access import Access, installation
from evogrove.engine.sandbox.confinement.backends import Backend, Unconfined, system_backend
from evogrove.engine.sandbox.jobs import Job

_WATCH_SECONDS = 0.1


@dataclass
class _Running:
    pid: int
    status: socket.socket
    folder: str
    meter: groups.Meter
    descriptors: tuple[int, ...]
    breach: str = ""
    dismissed: bool = False  # the server asked for its end


class _Parent:
    def __init__(self, control: socket.socket, root: Path, backend: Backend) -> None:
        self._control = control
        self._backend = backend
        self._root = str(root)
        self._numbers = count()
        self._resident = psutil.Process().memory_info().rss
        self._jobs: dict[int, _Running] = {}
        self._signals, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)
        signal.set_wakeup_fd(self._wakeup.fileno())
        for number in child.PARENT_SIGNALS:
            signal.signal(number, lambda *_: None)
        self._selector = selectors.PollSelector()
        self._selector.register(control, selectors.EVENT_READ)
        self._selector.register(self._signals, selectors.EVENT_READ)

    def serve(self) -> None:
        """Run jobs until the server goes or asks this process to end."""
        watched = time.monotonic()
        while True:
            for key, _ in self._selector.select(_WATCH_SECONDS if self._jobs else None):
                if key.fileobj is self._control:
                    request, descriptors, _, _ = socket.recv_fds(self._control, 1, 3)
                    if not request:
                        return
                    self._start(*descriptors)
                elif key.fileobj is self._signals:
                    if signal.SIGTERM in self._signals.recv(4096):
                        return
                else:
                    self._stop(key.data)
            self._reap()
            if time.monotonic() - watched >= _WATCH_SECONDS:
                self._watch()
                watched = time.monotonic()

    def close(self) -> None:
        """Kill every job. With no word of how they ended, the server sees them as orphaned."""
        for pid in self._jobs:
            groups.kill_and_wait(pid)

    def _start(self, status_descriptor: int, channel: int, output: int) -> None:
        status = socket.socket(fileno=status_descriptor)
        job = Job.from_plain(messages.receive(status))
        folder = f"{self._root}/{next(self._numbers)}"
        os.mkdir(folder)  # noqa: PTH102 - after a fork, each page that pathlib touches is copied
        runnable, listable = installation(tuple(job.hidden), tuple(job.runnable))
        access = Access(runnable, listable, tuple(job.readable), folder, job.gpu is not None)
        # Until the fork drops these handlers, a signal to it would look like one to this process.
        child.hold_signals(True)
        pid = os.fork()
        if pid == 0:
            child.run(job, access, self._backend, channel, output)
        child.hold_signals(False)
        # Both sides set the group, so it exists whichever runs first.
        with suppress(ProcessLookupError, PermissionError):
            os.setpgid(pid, pid)
        os.close(channel)
        meter = groups.Meter(job, folder, output, self._resident)
        self._jobs[pid] = _Running(pid, status, folder, meter, (output, *groups.tether(pid)))
        self._selector.register(status, selectors.EVENT_READ, self._jobs[pid])

    def _stop(self, running: _Running) -> None:
        if running.status.recv(1):
            os.kill(running.pid, signal.SIGTERM)
        else:
            running.dismissed = True
            self._selector.unregister(running.status)
            groups.kill(running.pid)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if running := self._jobs.get(ended[0]):
                    self._finish(running, os.waitstatus_to_exitcode(ended[1]))

    def _finish(self, running: _Running, code: int) -> None:
        del self._jobs[running.pid]
        groups.kill_and_wait(running.pid)
        scratch.remove(running.folder)
        for descriptor in running.descriptors:
            os.close(descriptor)
        with suppress(KeyError):
            self._selector.unregister(running.status)
        killed = code == -signal.SIGKILL and not (running.breach or running.dismissed)
        with running.status, suppress(ConnectionError):
            running.status.sendall(messages.encode([running.breach, code, killed]))

    def _watch(self) -> None:
        members = groups.members()
        for running in self._jobs.values():
            running.breach = running.breach or running.meter.breach(members[running.pid])
            if running.breach:
                groups.kill(running.pid)


def main(control: str, root: str, confinement: str, *preload: str) -> None:
    sys.stdout.reconfigure(line_buffering=True, errors="replace")  # type: ignore[union-attr]
    backend = system_backend() if confinement == "confined" else Unconfined()
    for name in preload:
        importlib.import_module(name)
    groups.adopt_orphans()
    parent = _Parent(socket.socket(fileno=int(control)), Path(root), backend)
    scratch.sweep(Path(root).parent)
    scratch.claim(Path(root))
    gc.freeze()  # or the first collection in each fork copies every page
    try:
        parent.serve()
    finally:
        parent.close()
        scratch.remove(root)
        scratch.sweep(Path(root).parent)
    os._exit(0)  # tearing down torch or scipy takes long and saves nothing


if __name__ == "__main__":
    main(*sys.argv[1:])
