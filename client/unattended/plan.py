"""A plan holds what `resume` needs to know of a run, beyond what the server stores.

It is a file on the client's side. It names the endpoint that keys are sent to, so no agent that
shares the server may be able to change it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from evogrove.client.errors import LoopError
from evogrove.client.settings import LoopSettings, StopLimits


class LoopPlan(BaseModel):
    settings: LoopSettings = LoopSettings()
    limits: StopLimits = StopLimits()
    seed: int = 0
    # A limit counts from its origin, which is what the run had used when the limit was set.
    origins: dict[str, float] = {}
    minutes: float = 0  # the total time spent searching


class PlanFile:
    def __init__(self, workspace: Path, run_id: str) -> None:
        self._run_id = run_id
        self._path = workspace / "plans" / f"{quote(run_id, safe='')}.json"

    def read(self) -> LoopPlan:
        """Return the saved plan, or a default one for a run that has none, as one begun in chat."""
        try:
            return LoopPlan.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return LoopPlan()
        except (OSError, ValidationError) as error:
            raise LoopError(
                f"Cannot read {self._path}. Delete it, and give the model and limits again."
            ) from error

    def write(self, plan: LoopPlan) -> None:
        draft = self._path.with_suffix(".draft")
        with self._explaining_errors():
            draft.write_text(plan.model_dump_json(indent=1), encoding="utf-8")
            draft.replace(self._path)

    def remove(self) -> None:
        for suffix in (".json", ".draft", ".lock"):
            self._path.with_suffix(suffix).unlink(missing_ok=True)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Lock the plan, since two loops on one plan would each spend its whole budget."""
        lock = FileLock(self._path.with_suffix(".lock"), blocking=False)
        with self._explaining_errors():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except Timeout as error:
            raise LoopError(
                f"Another `evogrove run` or `resume` is at work on {self._run_id}. Stop it first."
            ) from error
        except OSError as error:
            raise LoopError(f"Cannot write {self._path}: {error.strerror}.") from error
