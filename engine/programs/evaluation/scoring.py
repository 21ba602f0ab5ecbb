"""Serves calls in a scorer's process, where it runs score.py on one candidate after another."""

import inspect
import json
import math
import os
import reprlib
import socket
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from types import CodeType
from typing import Any

from evogrove.engine.programs.evaluation import loading, seeding
from evogrove.engine.programs.evaluation.fields import MAX_TEXT, as_metrics, as_number, as_text
from evogrove.engine.programs.evaluation.refusals import CONFINED, RefusalLog, with_refusal
from evogrove.engine.programs.proxy import (
    Command,
    Link,
    MissingFunction,
    Program,
    ProgramError,
    ProgramStopped,
)

FILENAME = "score.py"
_MAX_CONSTRUCTION_BYTES = 1_000_000


class _BadVerdict(Exception):
    """score() returned something that is not a verdict."""


class Scorer:
    def __init__(self, report: Callable[[Any], None]) -> None:
        self._built: tuple[dict[str, Any], dict[str, bytes] | None] = ({}, None)
        self._scratch = str(Path.cwd())
        self._refusals = RefusalLog(self._scratch)
        self._refusals.watch()

    def evaluate(
        self,
        peer: socket.socket,
        folder: str,
        candidate: dict[str, Any],
        commands: dict[str, Any] | None,
        parameters: dict[str, Any],
        required: dict[str, Any],
        timeout: float,
        message_bytes: int,
    ) -> dict[str, Any]:
        """Score the candidate at the other end of `peer`, and return an evaluation's fields.

        `candidate` holds its source, seed, public and path. score() gets those of the `parameters`
        that it asks for, and must ask for the `required`.
        """
        link = Link(peer, timeout, message_bytes)
        with peer:
            try:
                # The candidate loads first, so that a fault in its text is the one reported.
                program = self._load(link, candidate, commands)
                os.environ["PATH"] = candidate["path"]
                score = _load_scorer(Path(folder), candidate["seed"], self._scratch)
                arguments = _arguments(score, {"seed": candidate["seed"], **parameters}, required)
                outcome = _judge(lambda: score(program, **arguments))
            except ProgramStopped:
                outcome = {}
            except ProgramError:
                outcome = link.last_error
            except (Exception, SystemExit) as error:  # noqa: BLE001 - reported as the scorer's
                outcome = _fault(error, link)
        outcome = link.fatal or outcome
        if "cause" in outcome:
            outcome["cause"] = outcome["cause"][:MAX_TEXT]
        if link.timed:
            outcome["timed"] = True
        if refused := self._refusals.take() or _forgiven_refusal(outcome, link):
            outcome["refused"] = as_text(refused)
            outcome["feedback"] = as_text(with_refusal(outcome.get("feedback", ""), refused))
        return outcome | {"seconds": link.seconds}

    def _load(
        self, link: Link, candidate: dict[str, Any], commands: dict[str, Any] | None
    ) -> Program | Command:
        if commands is None:
            return Program(link, link.load(candidate))
        shared = {name: candidate[name] for name in ("path", "public")}
        build = {"source": candidate["source"], "command": commands["build"], **shared}
        build["filename"] = commands["filename"]
        # One build serves all of a program's instances and repeats.
        files = self._built[1] if self._built[0] == build else None
        if files is None:
            files = link.build(build, commands["build_timeout"])
            self._built = (build, files)
        link.load(
            {"files": files or {}, "command": commands["run"], "seed": candidate["seed"], **shared}
        )
        return Command(link)


def _forgiven_refusal(outcome: dict[str, Any], link: Link) -> str:
    """Return the candidate's last error, if it was a refusal and the scorer gave a score anyway."""
    error, confined, _ = str(link.last_error.get("cause")).partition(f". {CONFINED}")
    return error if confined and "score" in outcome else ""


def _arguments(
    score: Callable[..., Any], offered: dict[str, Any], required: dict[str, Any]
) -> dict[str, Any]:
    wanted = inspect.signature(score).parameters
    for name in required.keys() - wanted.keys():
        raise _BadVerdict(f"task.yaml has {name}s, so score() needs an argument `{name}`")
    return {name: value for name, value in (offered | required).items() if name in wanted}


def _load_scorer(folder: Path, seed: int, scratch: str) -> Callable[..., Any]:
    """Load score.py's `score` anew, so that no global carries over between candidates."""
    os.chdir(folder)
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    # The scorer has its own stream, or the candidate's random numbers would equal its inputs.
    seeding.seed_everything(seed + 0x9E3779B9, scratch)
    source = decode_source((folder / FILENAME).read_bytes())
    score = getattr(loading.run_module(_compiled(source), source, folder), "score", None)
    if not callable(score):
        raise _BadVerdict("score.py must define a function `score(program)`")
    return score


@lru_cache(maxsize=1)
def _compiled(source: str) -> CodeType:
    return compile(source, FILENAME, "exec", dont_inherit=True)


def _judge(score: Callable[[], Any]) -> dict[str, Any]:
    try:
        verdict = score()
    except (ValueError, MissingFunction) as error:
        return {"failure": "invalid", "cause": str(error) or "The scorer refused the result."}
    fields = dict(verdict) if isinstance(verdict, Mapping) else {"score": verdict}
    value = as_number(fields.pop("score", None))
    if value is None:
        raise _BadVerdict(
            f"score() must return a number, or a dict holding `score`, not {reprlib.repr(verdict)}"
        )
    if not math.isfinite(value):
        return {"failure": "invalid", "cause": f"The result scores {value}, which is not finite."}
    feedback = as_text(fields.pop("feedback", ""))
    construction = _as_json(fields.pop("construction", None))
    if isinstance(fields.get("metrics"), Mapping):
        fields |= fields.pop("metrics")
    return {
        "score": value,
        "metrics": as_metrics(fields),
        "feedback": feedback,
        "construction": construction,
    }


def _as_json(construction: Any) -> str:
    try:
        text = json.dumps(construction, allow_nan=False, default=lambda array: array.tolist())
    except (ValueError, TypeError, AttributeError) as error:
        raise _BadVerdict(f"`construction` must be finite, plain data ({error})") from None
    if len(text) > _MAX_CONSTRUCTION_BYTES:
        raise _BadVerdict(f"`construction` takes over {_MAX_CONSTRUCTION_BYTES:,} bytes as JSON")
    return text


def _fault(error: BaseException, link: Link) -> dict[str, Any]:
    text, line = loading.describe(error, FILENAME)
    where = f" at line {line} of {FILENAME}" if line else ""
    cause = f"The scorer failed{where}: {error if isinstance(error, _BadVerdict) else text}."
    if link.last_return:  # often what the scorer was not written for
        name, value = link.last_return
        cause += f" The program's {name}() had returned {reprlib.repr(value)}."
    return {"failure": "scorer", "cause": cause}
