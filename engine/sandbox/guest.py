"""Carries a confined fork over into another Python, which need not have evogrove installed.

This file runs there as a script, so it, `serving` and the service keep to Python 3.10's standard
library. Only msgpack is borrowed, which runs as pure Python where its extension does not fit.
"""

import importlib.util
import os
import pkgutil
import socket
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import NoReturn


def become(python: str, service: str, channel: int, limit: int) -> NoReturn:
    """Replace this process with `python`, serving the same channel. Confinement carries over."""
    import msgpack

    os.set_inheritable(channel, True)
    for name in ("PYTHONHOME", "PYTHONPATH"):
        os.environ.pop(name, None)
    libraries = str(Path(msgpack.__file__).parents[1])
    script = [os.path.realpath(__file__), service, str(channel), str(limit), libraries]
    os.execv(python, [python, "-s", "-B", *script])


def _main(service: str, channel: str, limit: str, libraries: str) -> None:
    del sys.path[0]
    here = Path(__file__).parent
    # These packages are stubs, since the sandbox's __init__ imports what only the server needs.
    paths = {"evogrove": [], "evogrove.engine": [here.parent], "evogrove.engine.sandbox": [here]}
    for name, path in paths.items():
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = list(map(str, path))
    spec = PathFinder.find_spec("msgpack", [libraries])
    assert spec and spec.loader
    sys.modules["msgpack"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["msgpack"])

    from evogrove.engine.sandbox import serving

    os.set_inheritable(int(channel), False)
    sys.stdout.reconfigure(line_buffering=True, errors="replace")  # type: ignore[union-attr]
    serving.enable_stack_dumps()
    serving.serve(pkgutil.resolve_name(service), socket.socket(fileno=int(channel)), int(limit))


if __name__ == "__main__":
    _main(*sys.argv[1:])
