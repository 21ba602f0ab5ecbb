"""Lists the system calls that a confined process may make on Linux.

This is an allow-list, so a call that a later kernel adds is refused. An unlisted call fails with
ENOSYS, on which the C library falls back to an older one that the filter can inspect.
"""

import errno
import fcntl
import mmap
import os
import socket
import tempfile
import termios
from collections.abc import Iterator

import pyseccomp as seccomp

_ALLOWED = """
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek sendfile
    close dup dup2 dup3 pipe pipe2 creat ftruncate fsync fdatasync flock fadvise64
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents getdents64
    readlink readlinkat getcwd chdir fchdir umask mkdir mkdirat rmdir unlink unlinkat
    rename renameat renameat2 symlink symlinkat link linkat
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
    epoll_pwait2 eventfd eventfd2 timerfd_create timerfd_settime timerfd_gettime
    recvfrom recvmsg sendto shutdown getsockname getpeername getsockopt
    brk munmap mremap mprotect madvise msync mincore membarrier mbind get_mempolicy set_mempolicy
    fork vfork execve exit exit_group wait4 waitid arch_prctl set_tid_address set_robust_list rseq
    futex futex_waitv sched_yield sched_getaffinity sched_getparam sched_getscheduler
    sched_get_priority_max sched_get_priority_min getcpu getpriority getrlimit setrlimit getrusage
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
    restart_syscall pause alarm setitimer getitimer timer_create timer_settime timer_gettime
    timer_delete nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times
    getpid getppid gettid getpgid getpgrp getsid getuid geteuid getgid getegid getresuid getresgid
    getgroups uname sysinfo getrandom
"""
# Calls that ordinary code makes, where "not permitted" says more than "not implemented".
_FORBIDDEN = """
    connect setsid setpgid ptrace process_vm_readv process_vm_writev truncate shmget
    chmod fchmod fchmodat chown fchown fchownat lchown utimensat
"""
_GPU_ALLOWED = "ioctl mmap memfd_create mlock munlock bind listen setsockopt"
_SIGNALS = "kill tkill tgkill"

_NEW_NAMESPACES = 0x7E020000  # every CLONE_NEW* flag that clone takes
_CLONE_FILES, _CLONE_THREAD = 0x400, 0x10000
_SOCKET_TYPE = 0xF  # the type, without SOCK_CLOEXEC and SOCK_NONBLOCK
_PR_NAMES = (15, 16)  # PR_SET_NAME and PR_GET_NAME
_FCNTLS = "F_DUPFD F_DUPFD_CLOEXEC F_GETFD F_SETFD F_GETFL F_SETFL F_GETLK F_SETLK F_SETLKW"
_IOCTLS = "TCGETS TIOCGWINSZ FIONREAD FIONBIO FIOCLEX FIONCLEX"

_Rule = tuple[int, str, list[seccomp.Arg]]


def compile_filter(*, signals_scoped: bool, gpu: bool) -> bytes:
    """Return the filter as BPF instructions. `signals_scoped` says that Landlock bounds signals."""
    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.ENOSYS))
    for action, name, conditions in _rules(signals_scoped, gpu):
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:  # this processor has the call
            rules.add_rule(action, name, *conditions)
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def _rules(signals_scoped: bool, gpu: bool) -> Iterator[_Rule]:
    allow, forbid = seccomp.ALLOW, seccomp.ERRNO(errno.EPERM)
    yield from _each(allow, _ALLOWED)
    yield from _each(forbid, _FORBIDDEN)
    yield from _each(allow if signals_scoped else forbid, _SIGNALS)

    # A thread must share its process's open files, or they could not be counted.
    yield allow, "clone", [_bits(0, _NEW_NAMESPACES | _CLONE_THREAD, 0)]
    yield allow, "clone", [_bits(0, _NEW_NAMESPACES | _CLONE_FILES, _CLONE_FILES)]
    yield allow, "close_range", [_is(2, 0)]
    # A pair of datagram sockets could send to any address. These two kinds reach only their peer.
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        yield allow, "socketpair", [_is(0, socket.AF_UNIX), _bits(1, _SOCKET_TYPE, kind)]
    for name in ("prlimit64", "sched_setaffinity"):
        yield allow, name, [_is(0, 0)]  # for the caller alone
    for option in _PR_NAMES:
        yield allow, "prctl", [_is(0, option)]
    for command in _FCNTLS.split():
        yield allow, "fcntl", [_is(1, getattr(fcntl, command))]
    # Before Linux 6.2, Landlock lets O_RDONLY | O_TRUNC empty a file that may only be read.
    for name, flags in (("open", 1), ("openat", 2)):
        yield allow, name, [_bits(flags, os.O_TRUNC, 0)]
        for mode in (os.O_WRONLY, os.O_RDWR):
            yield allow, name, [_bits(flags, os.O_ACCMODE, mode)]

    if gpu:
        yield from _each(allow, _GPU_ALLOWED)
        # The CUDA driver listens on a local socket. It still cannot connect or accept.
        local = [_is(0, socket.AF_UNIX), _bits(1, _SOCKET_TYPE, socket.SOCK_SEQPACKET)]
        yield allow, "socket", local
        return
    # Memory files and shared anonymous maps hold memory that no process is charged for.
    yield from _each(forbid, "socket memfd_create")
    for flag in (mmap.MAP_SHARED, mmap.MAP_ANONYMOUS):
        yield allow, "mmap", [_bits(3, flag, 0)]
    for request in _IOCTLS.split():
        yield allow, "ioctl", [_is(1, getattr(termios, request))]


def _each(action: int, names: str) -> Iterator[_Rule]:
    return ((action, name, []) for name in names.split())


def _is(argument: int, value: int) -> seccomp.Arg:
    return seccomp.Arg(argument, seccomp.EQ, value)


def _bits(argument: int, mask: int, value: int) -> seccomp.Arg:
    return seccomp.Arg(argument, seccomp.MASKED_EQ, mask, value)
