"""Starts, calls and replaces the confined workers that evaluate a forest run's graphs."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import anyio

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.storage import ABOUT, HOLDOUT, SEARCH
from evogrove.engine.forest.export.model_files import FittedGraph
from evogrove.engine.forest.graph.island_state import (
    HoldoutScore,
    IslandState,
    Verdict,
    from_plain,
    to_plain,
)
from evogrove.engine.forest.graph.mutation import Mutation
from evogrove.engine.forest.settings import ForestSettings
from evogrove.engine.hardware import cores_present, gpus_present
from evogrove.engine.sandbox import ResourceLimits, Sandbox, Worker, WorkerError, WorkerLost

SERVICE_MODULE = "evogrove.engine.forest.service"
_RESTARTS = 4
_BYTES_PER_THREAD = 2**19
_LOAD_SECONDS = 600.0
_LEAST_PATIENCE = 60.0
"""A worker may be silent this many seconds between alternatives, as in a large factorisation."""


def wanted_gpus(device: str, present: int) -> list[int]:
    """Return the indices of the GPUs, among `present`, that option `device` would use."""
    kind, _, number = device.partition(":")
    return [gpu for gpu in range(present) if kind != "cpu" and gpu == int(number or gpu)]


def _last_line(error: Exception) -> str:
    return str(error).strip().splitlines()[-1].rstrip(".") + "."


class ForestWorkers:
    """This pool has a worker for each GPU, or else each core, and at most one for each island.

    An island stays with its worker, which holds its cache. A lost worker is replaced.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        data: Path,
        settings: ForestSettings,
        seed: int,
        islands: int,
        cores: int | None = None,
    ) -> None:
        self._sandbox, self._data, self._settings, self._seed = sandbox, data, settings, seed
        self._cores = cores or cores_present()
        self._gpus = wanted_gpus(settings.device, gpus_present())
        if settings.device.startswith("cuda") and not self._gpus:
            raise UserError(
                f"Option device is {settings.device}, but this machine shows {gpus_present()} "
                "NVIDIA GPUs. Set `device: auto`."
            )
        self._count = min(islands, len(self._gpus) or self._cores)
        self._slots: dict[int, int] = {}  # by island; a cluster sends only some of them here
        self._workers: dict[int, Worker] = {}
        self._turns: dict[int, anyio.Lock] = defaultdict(anyio.Lock)

    async def step(self, state: IslandState, mutation: Mutation) -> tuple[IslandState, Verdict]:
        """Evaluate a mutation. If an alternative hangs or kills the worker, retry without it."""
        slot = self._slots.setdefault(state.island, len(self._slots) % self._count)
        blamed: dict[str, str] = {}
        request = {"state": to_plain(state), "mutation": to_plain(mutation), "blamed": blamed}
        causes: list[str] = []
        async with self._turns[slot]:
            while len(blamed) <= _RESTARTS and len(causes) < 2:
                if slot not in self._workers or not self._workers[slot].alive:
                    await self._close(slot)
                    self._workers[slot] = await self._start(slot)
                try:
                    after, verdict = await self._workers[slot].call(
                        "step", request, self._settings.timeout, patience=self._patience
                    )
                except WorkerLost as lost:
                    if lost.last_report:
                        blamed[str(lost.last_report[0])] = lost.reason
                    else:  # a crash earns one more attempt, and a timeout earns none
                        causes += [lost.reason] * (2 if lost.timed_out else 1)
                else:
                    verdict["interrupted"] |= bool(blamed)
                    return from_plain(IslandState, after), from_plain(Verdict, verdict)
        causes += (f"{id} {cause}" for id, cause in blamed.items())
        reason = f"The evaluation stopped: {'; '.join(dict.fromkeys(causes))}."
        return replace(state, steps=state.steps + 1, seconds_allowed=None), Verdict(
            "failed", None, (), reason, interrupted=True
        )

    async def conclude(
        self, state: IslandState, *, with_holdout: bool = True
    ) -> tuple[HoldoutScore, FittedGraph]:
        """Fit the final model in a worker of its own, the only one that can read the holdout."""
        await self.close()
        worker = await self._start(0, alone=True, with_holdout=with_holdout)
        try:
            reply = await worker.call("conclude", {"state": to_plain(state)}, 10 * self._patience)
        except WorkerLost as lost:
            raise UserError(f"The final model could not be fitted. {lost.cause}") from None
        finally:
            await worker.close()
        if isinstance(reply, str):
            raise UserError(reply)
        return from_plain(HoldoutScore, reply[0]), from_plain(FittedGraph, reply[1])

    async def close(self) -> None:
        for slot in list(self._workers):
            await self._close(slot)

    @property
    def _patience(self) -> float:
        return max(_LEAST_PATIENCE, 2 * self._settings.timeout)

    def _threads(self, sharing: int) -> int:
        """Choose a thread count. Threads gain nothing on small data, and stall a busy machine."""
        size = sum(file.stat().st_size for file in self._data.glob(SEARCH))
        return max(1, min(self._cores // sharing, 1 + size // _BYTES_PER_THREAD))

    async def _close(self, slot: int) -> None:
        with suppress(KeyError):
            await self._workers.pop(slot).close()

    async def _start(self, slot: int, *, alone: bool = False, with_holdout: bool = False) -> Worker:
        sharing = 1 if alone else self._count
        gpu = self._gpus[slot % len(self._gpus)] if self._gpus else None
        files = [ABOUT, SEARCH, HOLDOUT] if with_holdout else [ABOUT, SEARCH]
        try:
            worker = await self._sandbox.start(
                f"{SERVICE_MODULE}:ForestService",
                limits=ResourceLimits(memory_mb=self._settings.memory, message_mb=2048),
                preload=(SERVICE_MODULE,),
                readable=[self._data / name for name in files],
                threads=self._threads(sharing),
                gpu=gpu,
            )
        except WorkerLost as lost:
            raise UserError(
                f"The process that evaluates graphs could not start: {_last_line(lost)} Check "
                "that `import torch` works in this Python, and that the machine has free memory."
            ) from lost
        try:
            if gpu is not None and not await worker.call("has_gpu", {}, _LOAD_SECONDS):
                if self._settings.device != "auto":
                    raise UserError(
                        "torch cannot use this machine's GPU. Install a CUDA build of torch, or "
                        "set `device: cpu`."
                    )
                self._gpus = []
                await worker.close()
                return await self._start(slot, alone=alone, with_holdout=with_holdout)
            cache = min(
                self._settings.cache // (1 if self._gpus else sharing), self._settings.memory // 2
            )
            arguments = {
                "folder": str(self._data),
                "settings": self._settings.model_dump() | {"cache": cache},
                "seed": self._seed,
                "device": "cpu" if gpu is None else "cuda:0",
                "with_holdout": with_holdout,
                "cores": max(1, self._cores // sharing),
            }
            await worker.call("load", arguments, _LOAD_SECONDS)
        except BaseException as error:
            await worker.close()
            if isinstance(error, WorkerError | WorkerLost):
                raise UserError(
                    f"The run's data could not be loaded from {self._data} within option `memory` "
                    f"({self._settings.memory} MB): {_last_line(error)}"
                ) from error
            raise
        return worker
