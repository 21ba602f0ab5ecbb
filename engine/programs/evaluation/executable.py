"""Serves calls in the process of a candidate that is built and run by shell commands.

It answers as `candidate.Candidate` does, and offers one function, `run`.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evogrove.engine.programs.evaluation.candidate import Callee
from evogrove.engine.sandbox.jobs import MB, describe_exit

_MAX_KEPT_BYTES = 32 * MB
_NOT_FOUND = 127
_SHOWN = 1500  # characters of a command's messages


class Executable(Callee):
    def __init__(self, report: Callable[[Any], None]) -> None:
        self._run = ""

    def build(self, source: str, filename: str, command: str, path: str, public: str) -> Any:
        """Build the program, and answer with its files, or None if they are too large to keep."""
        _prepare(path, public)
        Path(filename).write_text(source, encoding="utf-8")
        built = subprocess.run(
            command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
        )
        if built.returncode:
            messages = built.stdout.decode(errors="replace")
            return _failure("build", "The build", built.returncode, messages[:_SHOWN]) | {
                "line": _first_error(messages, filename)
            }
        # Hidden folders are the compilers' caches.
        files = [
            Path(root, name)
            for root, _, names in os.walk(".")
            if not root.startswith("./.")
            for name in names
        ]
        if sum(file.stat().st_size for file in files) <= _MAX_KEPT_BYTES:
            return {"value": {str(file): file.read_bytes() for file in files}}
        for file in files:
            _write(file, file.read_bytes())
        return {"value": None}

    def load(self, files: dict[str, bytes], command: str, path: str, public: str, seed: int) -> Any:
        _prepare(path, public)
        for name, content in files.items():
            _write(Path(name), content)
        os.environ["SEED"] = str(seed)
        self._run = command
        return {"value": ["run"]}

    def answer(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        stdin, arguments = args
        command = f"{self._run.strip()} {shlex.join(arguments)}"
        data = stdin.encode() if isinstance(stdin, str) else stdin
        done = subprocess.run(command, shell=True, input=data, capture_output=True, check=False)
        messages = done.stderr[-_SHOWN:].decode(errors="replace")
        if done.returncode:
            return _failure("error", "The program", done.returncode, messages)
        sys.stderr.write(messages)
        return {"value": done.stdout.decode(errors="replace") if data is not stdin else done.stdout}


def _prepare(path: str, public: str) -> None:
    os.environ["PATH"] = path
    if public and not Path("public").exists():
        Path("public").symlink_to(public)


def _write(file: Path, content: bytes) -> None:
    """Create `file` anew as an executable, since the sandbox refuses a linker's chmod."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    file.touch(0o755)
    file.write_bytes(content)


def _failure(kind: str, subject: str, status: int, messages: str) -> dict[str, Any]:
    if status - 128 in signal.valid_signals():  # as the shell reports a signal
        status = 128 - status
    cause = f"{subject} {describe_exit(status)}.\n{messages}".strip()
    if status in (_NOT_FOUND, _NOT_FOUND - 1):
        cause += "\nA tool that is not the system's must be in the task's `environment`."
    return {"failure": kind, "cause": cause, "line": None}


def _first_error(messages: str, filename: str) -> int | None:
    place = re.escape(filename) + r"[:(](\d{1,9})"
    found = re.search(place + ".*error", messages) or re.search(place, messages)
    return int(found[1]) if found else None
