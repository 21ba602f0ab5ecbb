"""Prepares a new fork: it drops what it inherited, is confined, and then serves its job."""

import _signal
import importlib
import os
import resource
import signal
import socket
import sys
import tempfile
import traceback
from typing import NoReturn

from evogrove.engine.sandbox import guest, serving
from evogrove.engine.sandbox.access import Access
from evogrove.engine.sandbox.confinement.backends import Backend
from evogrove.engine.sandbox.jobs import MB, Job

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
PARENT_SIGNALS = (signal.SIGCHLD, signal.SIGTERM)
_CHANNEL = 3
_OPEN_FILES = 256


def run(job: Job, access: Access, backend: Backend, channel: int, output: int) -> NoReturn:
    """Serve the job. This never returns into the warm parent's code."""
    try:
        _detach(channel, output)
        _enter_folder(job, access.scratch)
        # pkgutil.resolve_name would do this too, but would compile a pattern anew in each fork.
        module, _, name = job.service.partition(":")
        service = getattr(importlib.import_module(module), name)
        _set_rlimits(job)
        backend.confine(access)
        if job.python:
            guest.become(job.python, job.service, _CHANNEL, job.limits.message_mb * MB)
        _use_threads(job.threads)  # only now, since a thread started earlier would be unconfined
        serving.serve(service, socket.socket(fileno=_CHANNEL), job.limits.message_mb * MB)
    except BaseException:  # noqa: BLE001 - the server reads the traceback as the cause
        traceback.print_exc()
    finally:
        os._exit(1)


def hold_signals(held: bool) -> None:
    # `signal` turns each result into an enum, which costs a fork the copying of dozens of pages.
    _signal.pthread_sigmask(_signal.SIG_BLOCK if held else _signal.SIG_UNBLOCK, PARENT_SIGNALS)


def _detach(channel: int, output: int) -> None:
    os.setpgid(0, 0)
    signal.set_wakeup_fd(-1)
    for number in PARENT_SIGNALS:
        _signal.signal(number, _signal.SIG_DFL)
    hold_signals(False)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.dup2(channel, _CHANNEL, inheritable=False)
    os.closerange(_CHANNEL + 1, max(map(int, os.listdir("/dev/fd"))) + 1)  # noqa: PTH208
    serving.enable_stack_dumps()


def _enter_folder(job: Job, folder: str) -> None:
    os.chdir(folder)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = folder
    sys.dont_write_bytecode = True
    if job.gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = job.gpu
    if job.threads > 1:
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(job.threads)))


def _set_rlimits(job: Job) -> None:
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: job.limits.scratch_mb * MB}
    if job.gpu is None and sys.platform == "linux":  # CUDA reserves terabytes of addresses
        statm = os.open("/proc/self/statm", os.O_RDONLY)
        size = int(os.read(statm, 64).split()[0]) * resource.getpagesize()
        os.close(statm)
        limits[resource.RLIMIT_AS] = size + job.limits.memory_mb * MB
    if job.gpu is None:
        limits[resource.RLIMIT_NOFILE] = _OPEN_FILES
    for name, wanted in limits.items():
        hard = resource.getrlimit(name)[1]
        value = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(name, (value, value))


def _use_threads(count: int) -> None:
    """Widen the thread pools of libraries that the parent loaded with one thread."""
    if count > 1:
        import threadpoolctl

        threadpoolctl.threadpool_limits(count)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(count)
