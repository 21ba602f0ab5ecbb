"""This module builds the command that starts a server over stdio."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# A server needs these variables beyond an MCP client's defaults. It never gets the model keys.
_PASSED_ON = (
    "CUDA_VISIBLE_DEVICES",
    "EVOGROVE_WORKSPACE",
    "LANG",
    "LC_ALL",
    "LD_LIBRARY_PATH",
    "OMP_NUM_THREADS",
    "PYTHONPATH",
    "TMPDIR",
    "XDG_DATA_HOME",
)


@dataclass(frozen=True)
class Launch:
    """These are the options of `evogrove serve`."""

    workspace: Path | None = None
    allow: Sequence[Path] = ()
    unconfined: bool = False
    cluster: str | None = None
    wait: float | None = None
    for_data: bool = False

    def arguments(self) -> list[str]:
        arguments = ["serve", *(f"--allow={path}" for path in self.allow)]
        arguments += [f"--workspace={self.workspace}"] if self.workspace else []
        arguments += ["--unconfined"] if self.unconfined else []
        arguments += [f"--cluster={self.cluster}"] if self.cluster else []
        arguments += [] if self.wait is None else [f"--wait={self.wait}"]
        arguments += ["--for-data"] if self.for_data else []
        return arguments

    def command(self) -> list[str]:
        """Return a command that needs no PATH and imports nothing from its working directory."""
        return [sys.executable, "-P", "-m", "evogrove.cli.main", *self.arguments()]

    def environment(self) -> dict[str, str]:
        passed_on = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        return passed_on | self.cluster_environment()

    def cluster_environment(self) -> dict[str, str]:
        """Return Dask's environment variables, which name the TLS files, if a cluster is used."""
        named = os.environ.items() if self.cluster else ()
        return {name: value for name, value in named if name.startswith("DASK_")}
