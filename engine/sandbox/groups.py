"""Measures what a job's process group uses in all, and ends the group."""

import ctypes
import fcntl
import os
import signal
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from evogrove.engine.sandbox import scratch
from evogrove.engine.sandbox.jobs import MB, Job

_LINUX = sys.platform == "linux"
_BUSY_SECONDS = 0.02
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Become the parent of a job's orphans, so that their end can be waited for."""
    if _LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def tether(group: int) -> tuple[int, ...]:
    """Return descriptors whose closing, even by the death of their holder, kills the group.

    When one end of a pipe closes, the kernel signals the owner of the other end.
    """
    if not _LINUX:
        return ()
    ends = os.pipe()
    for end in ends:
        fcntl.fcntl(end, fcntl.F_SETOWN, -group)
        fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
    return ends


def kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(group, signal.SIGKILL)


def kill_and_wait(group: int) -> None:
    kill(group)
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-group, 0)


def members() -> dict[int, list[int]]:
    """Return the process ids in each group on this machine."""
    found = defaultdict(list)
    for pid in psutil.pids():
        with suppress(ProcessLookupError, PermissionError):
            found[os.getpgid(pid)].append(pid)
    return found


class Meter:
    """A meter checks the limits that hold for a group as a whole, which rlimits cannot express."""

    def __init__(self, job: Job, folder: str, output: int, inherited_bytes: int) -> None:
        self._job = job
        self._folder = folder
        self._output = output
        self._memory = job.limits.memory_mb * MB + inherited_bytes
        self._activity: dict[int, float] = {}  # CPU seconds by process, when last measured
        self._measured = time.monotonic()

    def breach(self, pids: list[int]) -> str:
        """Return the name of a limit that the processes have broken, or ""."""
        limits = self._job.limits
        if len(pids) > limits.processes:
            return "processes"
        output = os.fstat(self._output)
        if output.st_size > limits.output_mb * MB:
            return "output"
        activity = {pid: _cpu_seconds(pid) for pid in pids}
        # Taking much memory or disk takes CPU time, so a quiet worker costs little to watch.
        spent = sum(abs(now - self._activity.get(pid, 0)) for pid, now in activity.items())
        if not spent or (spent < _BUSY_SECONDS and time.monotonic() - self._measured < 1):
            return ""
        self._activity, self._measured = activity, time.monotonic()

        threads = memory = 0
        unlinked: dict[int, int] = {}
        for pid in pids:
            with suppress(psutil.Error, OSError):  # it has just ended
                process = psutil.Process(pid)
                threads += process.num_threads()
                if len(pids) > 1 or self._job.gpu is not None or not _LINUX:
                    memory += _memory(process)
                if _LINUX:
                    unlinked |= self._unlinked_files(pid)
        unlinked.pop(output.st_ino, None)
        if threads > limits.threads:
            return "processes"
        if memory > self._memory:
            return "memory"
        if scratch.size(self._folder) + sum(unlinked.values()) > limits.scratch_mb * MB:
            return "disk"
        return ""

    def _unlinked_files(self, pid: int) -> dict[int, int]:
        """Return bytes by inode for scratch files that are deleted but still open or mapped."""
        folder = self._folder
        sizes = {}
        maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
        if folder in maps:
            for line in maps.split("\n"):
                if folder in line and line.endswith("(deleted)"):
                    # Only an open file shows its size. Any other counts as the largest allowed.
                    sizes[int(line.split()[4])] = self._job.limits.scratch_mb * MB
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if (status := link.stat()).st_nlink == 0:
                    sizes[status.st_ino] = status.st_blocks * 512
        return sizes


def _cpu_seconds(pid: int) -> float:
    try:
        if _LINUX:  # the clock that clock_getcpuclockid names, which is far cheaper than /proc
            return time.clock_gettime(~pid << 3 | 2)
        return sum(psutil.Process(pid).cpu_times())
    except (psutil.Error, OSError):
        return 0.0


def _memory(process: psutil.Process) -> int:
    # The proportional size counts a page once however many forks share it.
    return process.memory_full_info().pss if _LINUX else process.memory_info().rss
