"""Defines what the server asks of a warm parent, and what it hears back."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

MB = 2**20


@dataclass(frozen=True)
class ResourceLimits:
    """These limits hold for one worker together with every process that it starts."""

    memory_mb: int = 2048  # on top of what the warm parent has loaded
    message_mb: int = 64  # for each reply
    scratch_mb: int = 256
    output_mb: int = 4  # printed during one call
    processes: int = 32
    threads: int = 1024


@dataclass(frozen=True)
class Job:
    """A job says what one confined process serves, and what it may touch."""

    service: str
    limits: ResourceLimits
    readable: list[str]
    hidden: list[str]
    threads: int
    gpu: str | None
    runnable: Sequence[str] = ()  # installations beside the server's own, such as a compiler's
    python: str = ""  # another interpreter to serve with, from among `runnable`

    def to_plain(self) -> dict[str, Any]:
        return {**vars(self), "limits": vars(self.limits)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Job":
        return cls(**{**plain, "limits": ResourceLimits(**plain["limits"])})


@dataclass(frozen=True)
class ProcessExit:
    """This says how a worker ended. `cause` continues a sentence that begins with its name."""

    breach: str  # the limit that it broke: "memory", "disk", "output", "processes", or ""
    cause: str
    output: str  # the tail of what it printed
    orphaned: bool = False  # its warm parent died, through no fault of its own
    killed: bool = False  # by a SIGKILL that the sandbox did not send

    @property
    def interrupted(self) -> bool:
        """Say whether something outside ended the worker, so that a retry might succeed."""
        return self.orphaned or self.killed


def describe_breach(breach: str, limits: ResourceLimits) -> str:
    return {
        "memory": f"used more than {limits.memory_mb} MB of memory, counting all its processes",
        "disk": f"kept more than {limits.scratch_mb} MB, or too many files, in its scratch folder",
        "output": f"printed more than {limits.output_mb} MB of output",
        "processes": f"ran more than {limits.processes} processes or {limits.threads} threads",
    }[breach]


def describe_exit(code: int) -> str:
    """Put an exit code into words. As in `subprocess`, -N means signal N."""
    if code >= 0:
        return f"exited with status {code}"
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"
