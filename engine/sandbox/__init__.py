"""Runs untrusted code in confined processes, which are forked from a warm parent process.

`Sandbox` (in `launcher`) starts a `Worker`, which the server calls with plain data (`messages`).
`parent` forks it, `child` confines it, and `serving` answers the calls inside it.
"""

from evogrove.engine.sandbox.jobs import ProcessExit, ResourceLimits
from evogrove.engine.sandbox.launcher import Sandbox
from evogrove.engine.sandbox.worker import Worker, WorkerError, WorkerLost

__all__ = ["ProcessExit", "ResourceLimits", "Sandbox", "Worker", "WorkerError", "WorkerLost"]
