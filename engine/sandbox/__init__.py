"""Confinement and warm workers."""

from evogrove.engine.sandbox.jobs import ProcessExit, ResourceLimits
from evogrove.engine.sandbox.launcher import Sandbox
from evogrove.engine.sandbox.worker import Worker, WorkerError, WorkerLost

__all__ = ["ProcessExit", "ResourceLimits", "Sandbox", "Worker", "WorkerError", "WorkerLost"]
