"""Seeds Python's and numpy's generators in a process, its forks and the Pythons that it starts.

Each of those gets a stream of its own, or runs that are meant to be independent would be equal.
Subprocesses load this file by its path, so it imports only the standard library.
"""

import importlib.util
import os
import random
import subprocess
import sys
from contextlib import suppress
from typing import Any

_STARTUP = f"{os.path.dirname(os.path.realpath(__file__))}/startup"  # noqa: PTH120
_Random_seed = random.Random.seed
_Popen_init = subprocess.Popen.__init__
_entropy = random.Random(0)
_hooked = False


def seed_everything(seed: int, scratch: str) -> None:
    """Seed this process, and have `startup/sitecustomize.py` seed its subprocesses."""
    if _hooked:  # an earlier trial may have counted its subprocesses here
        with suppress(FileNotFoundError):
            os.unlink(f"{scratch}/.started")  # noqa: PTH108
    os.environ["EVOGROVE_SEED"], os.environ["EVOGROVE_SCRATCH"] = str(seed), scratch
    os.environ["PYTHONPATH"] = _with_startup(os.environ.get("PYTHONPATH", ""))
    _seed_generators(seed)


def seed_subprocess() -> None:
    """Seed a new Python from the trial's seed, and from how many were started before it."""
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
    tally = os.open(f"{os.environ['EVOGROVE_SCRATCH']}/.started", flags)
    os.write(tally, b".")
    place = os.lseek(tally, 0, os.SEEK_CUR)
    os.close(tally)
    _seed_generators(random.Random(f"{os.environ['EVOGROVE_SEED']} {place}").getrandbits(64))


def _seed_generators(seed: int) -> None:
    """Seed the global generators, and those that are later made without a seed."""
    global _hooked  # a hook on forks cannot be taken back
    if not _hooked:
        _hooked = True
        random.Random.seed = _seed_or_draw  # type: ignore[method-assign]
        subprocess.Popen.__init__ = _start_seeded  # type: ignore[method-assign]
        os.register_at_fork(after_in_parent=_entropy.random, after_in_child=_seed_fork)
    _entropy.seed(f"entropy {seed}")
    random.seed(seed)
    if "numpy.random" in sys.modules:
        _seed_numpy(seed)
    else:
        sys.meta_path[:] = [each for each in sys.meta_path if not isinstance(each, _NumpyWatch)]
        sys.meta_path.insert(0, _NumpyWatch(seed))


def _seed_or_draw(self: random.Random, a: Any = None, version: int = 2) -> None:
    _Random_seed(self, _entropy.getrandbits(128) if a is None else a, version)


def _seed_fork() -> None:
    """Replace what Python has just drawn from the system. numpy's global state is inherited."""
    _entropy.seed(f"fork {_entropy.random()}")
    random.seed(_entropy.getrandbits(128))


def _seed_numpy(seed: int) -> None:
    generators = sys.modules["numpy.random"]
    generators.bit_generator.randbits = _entropy.getrandbits
    generators.seed(seed % 2**32)


class _NumpyWatch:
    """This seeds numpy once it is imported, since a Python that never uses it should not wait."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "numpy.random":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        run = spec.loader.exec_module

        def run_and_seed(module: Any) -> None:
            run(module)
            _seed_numpy(self._seed)

        spec.loader.exec_module = run_and_seed
        return spec


def _start_seeded(self: Any, *args: Any, **kwargs: Any) -> None:
    """Start a subprocess, and keep what seeds it even if the caller gives it new variables."""
    if (given := kwargs.get("env")) is not None:
        kept = ("EVOGROVE_", "PYTHONHASHSEED")
        ours = {name: value for name, value in os.environ.items() if name.startswith(kept)}
        variables = ours | {os.fsdecode(name): value for name, value in given.items()}
        path = _with_startup(os.fsdecode(variables.get("PYTHONPATH", "")))
        kwargs["env"] = variables | {"PYTHONPATH": path}
    _Popen_init(self, *args, **kwargs)


def _with_startup(path: str) -> str:
    return os.pathsep.join(dict.fromkeys([_STARTUP, *filter(None, path.split(os.pathsep))]))
