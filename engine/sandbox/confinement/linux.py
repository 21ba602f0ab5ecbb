"""Confines a process with Landlock (files, signals), seccomp (the rest) and no capabilities."""

import ctypes
import os
import stat
from collections.abc import Iterable
from pathlib import Path

import py_landlock as landlock
from py_landlock import AccessFs
from py_landlock.abi import get_supported_fs, get_supported_scope
from py_landlock.prctl import set_no_new_privs

from evogrove.engine.sandbox.access import Access
from evogrove.engine.sandbox.confinement.syscalls import compile_filter

_LIST = int(AccessFs.READ_DIR)
_READ = int(AccessFs.READ_FILE | AccessFs.READ_DIR)
_RUN = int(_READ | AccessFs.EXECUTE)
_DEVICE = int(_READ | AccessFs.WRITE_FILE | AccessFs.TRUNCATE | AccessFs.IOCTL_DEV)
_OWN = ~int(AccessFs.MAKE_CHAR | AccessFs.MAKE_BLOCK | AccessFs.MAKE_SOCK | AccessFs.IOCTL_DEV)
_FOR_FILES = int(_DEVICE & ~_LIST | AccessFs.EXECUTE)  # the kernel refuses other rights on a file

# Numerical libraries size themselves from these.
_MACHINE = ("/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu", "/dev/urandom")
_CUDA = (
    "/proc/devices",
    "/proc/driver/nvidia",
    "/proc/modules",
    "/proc/sys/vm",
    "/sys/bus/pci",
    "/sys/devices",
    "/sys/module",
    "/opt/cuda",
    "/usr/local/cuda",
    "/usr/local/nvidia",
)

_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 22, 2
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_READ_SEARCH = 1 << 2


class _FilterProgram(ctypes.Structure):
    """This is the kernel's `struct sock_fprog`."""

    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


class Linux:
    def __init__(self) -> None:
        abi = landlock.get_abi_version()
        self._handled = int(get_supported_fs(abi))
        self._scoped = int(get_supported_scope(abi))
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._filters = {}
        for gpu in (False, True):
            code = compile_filter(signals_scoped=bool(self._scoped), gpu=gpu)
            self._filters[gpu] = _FilterProgram(len(code) // 8, code)

        self._capability_header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
        held = (ctypes.c_uint32 * 6)()
        _check(self._libc.capget(self._capability_header, held))
        # Root keeps the right to read what other users own, which Landlock still bounds.
        kept = held[0] & _CAP_DAC_READ_SEARCH
        self._capabilities = (ctypes.c_uint32 * 6)(kept, kept)

    def confine(self, access: Access) -> None:
        set_no_new_privs()
        self._restrict_files(access)
        _check(self._libc.capset(self._capability_header, self._capabilities))
        program = ctypes.byref(self._filters[access.gpu])
        _check(self._libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_SECCOMP_MODE_FILTER), program))

    def _restrict_files(self, access: Access) -> None:
        ruleset = landlock.create_ruleset(landlock.RulesetAttr(self._handled, 0, self._scoped))
        self._allow(ruleset, access.runnable, _RUN)
        self._allow(ruleset, access.listable, _LIST)
        self._allow(ruleset, (*access.readable, *_MACHINE, "/proc/self"), _READ)
        self._allow(ruleset, [os.devnull], _DEVICE)
        self._allow(ruleset, [access.scratch], _OWN)
        if access.gpu:
            devices = [*map(str, Path("/dev").glob("nvidia*")), "/dev/dxg", "/proc/self/task"]
            self._allow(ruleset, _CUDA, _READ)
            self._allow(ruleset, devices, _DEVICE)
        landlock.restrict_self(ruleset, None)
        os.close(ruleset)

    def _allow(self, ruleset: landlock.RulesetFd, paths: Iterable[str], rights: int) -> None:
        for path in paths:
            try:
                handle = os.open(path, os.O_PATH)
            except (FileNotFoundError, PermissionError):
                continue
            fitting = rights if stat.S_ISDIR(os.fstat(handle).st_mode) else rights & _FOR_FILES
            landlock.add_rule(ruleset, landlock.PathBeneathAttr(fitting & self._handled, handle))
            os.close(handle)


def _check(result: int) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
