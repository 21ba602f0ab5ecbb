"""Confines a process on macOS with a Seatbelt profile that refuses all that it does not name."""

import ctypes
import os
from collections.abc import Iterable

from evogrove.engine.sandbox.access import Access

# The last rule that matches decides.
_RULES = r"""
(version 1)
(deny default)

; posix_spawn can start a new process group with no call to setsid or setpgid.
(allow process-fork)
(allow signal (target same-sandbox))
(allow syscall-unix)
(deny syscall-unix (syscall-number SYS_setsid SYS_setpgid SYS_posix_spawn SYS_ptrace))

; The default alone leaves other processes' arguments and environments readable.
(deny process-info*)
(allow process-info* (target self))

; Numerical libraries size themselves from these.
(allow sysctl-read
  (sysctl-name-prefix "hw.")
  (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.maxfilesperproc" "kern.usrstack64"
               "kern.version" "sysctl.proc_translated"))

; The loader lists the root, and Homebrew's Python links to libraries of other kegs.
(allow file-read-metadata)
(allow file-read*
  (literal "/") (literal "/dev/null") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-write-data (literal "/dev/null"))
(allow file-read* file-map-executable
  (subpath "/System/Library")
  (subpath "/System/Volumes/Preboot/Cryptexes")
  (regex #"^/(opt/homebrew|usr/local)/Cellar/.*\.dylib$"))
"""
# A link would bring an outside file into scratch, and a flag could keep scratch from removal.
_LAST_RULE = "(deny file-link file-clone file-write-flags file-write-setugid)"


def profile(access: Access) -> tuple[str, dict[str, str]]:
    """Return the profile's text and its parameters. A path is never written into the text."""
    rules = [_RULES]
    parameters: dict[str, str] = {}

    def allow(operations: str, paths: Iterable[str], condition: str = "{}") -> None:
        for path in paths:
            name = f"PATH_{len(parameters)}"
            parameters[name] = path
            beneath = f'(subpath (param "{name}"))'
            rules.append(f"(allow {operations} {condition.format(beneath)})")

    allow("file-read* file-map-executable process-exec", access.runnable)
    allow("file-read-data", access.listable, "(require-all (vnode-type DIRECTORY) {})")
    allow("file-read*", access.readable)
    allow("file-read* file-write* file-map-executable process-exec", [access.scratch])
    return "\n".join([*rules, _LAST_RULE]), parameters


class MacOS:
    def __init__(self) -> None:
        # Loaded before any fork. This is the call behind sandbox-exec, less the exec.
        self._apply = ctypes.CDLL("/usr/lib/libSystem.B.dylib").sandbox_init_with_parameters
        self._compiler = ctypes.CDLL("/usr/lib/libsandbox.1.dylib")
        strings = ctypes.POINTER(ctypes.c_char_p)
        self._apply.argtypes = (ctypes.c_char_p, ctypes.c_uint64, strings, strings)

    def confine(self, access: Access) -> None:
        text, parameters = profile(access)
        flat = [os.fsencode(part) for pair in parameters.items() for part in pair]
        error = ctypes.c_char_p()
        pairs = (ctypes.c_char_p * (len(flat) + 1))(*flat, None)
        if self._apply(text.encode(), 0, pairs, ctypes.byref(error)) != 0:
            reason = " ".join((error.value or b"").decode(errors="replace").split())
            raise OSError(f"Seatbelt refused the profile: {reason}")
