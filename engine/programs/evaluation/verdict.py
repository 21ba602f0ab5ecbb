"""Defines the outcome of a program, and reads it from a confined process's reply."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter, ValidationError

from evogrove.engine.sandbox import ProcessExit

_OUTPUT_CHARACTERS = 2000
_STACK = re.compile(r"(Fatal Python error: .*\n\n)?Stack \(most recent call first\):\n(?s:.*)")
_JSON: TypeAdapter[JsonValue] = TypeAdapter(JsonValue)


class Evaluation(BaseModel):
    """This is one program's outcome. `score` has the task's own sign, and is None on failure.

    `failure` is "", or one of syntax, build, error, invalid, stage, timeout, memory, output, disk,
    processes, crash and scorer. The last is the task's fault. `line` is in the program.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    score: float | None = None
    failure: str = ""
    cause: str = ""
    line: int | None = Field(default=None, ge=0, lt=10**9)
    output: str = ""
    metrics: dict[str, float] = {}
    feedback: str = ""
    construction: JsonValue = None
    seconds: float = 0.0
    refused: str = ""  # what the sandbox refused, even if the scorer caught the error
    timed: bool = False  # the scorer used the timed call


def read_reply(reply: Any) -> Evaluation:
    """Check a scorer's reply like any other input, since an agent may have written the scorer."""
    if isinstance(reply, dict):
        try:
            construction = _JSON.validate_json(reply.pop("construction", "null"))
            evaluation = Evaluation.model_validate(reply | {"construction": construction})
        except ValidationError as error:
            return scorer_fault(f"The scorer's verdict is not usable: {error.errors()[0]['msg']}.")
        if (evaluation.score is None) == bool(evaluation.failure):
            return evaluation
    return scorer_fault("The scorer gave no verdict.")


def scorer_fault(cause: str) -> Evaluation:
    return Evaluation(failure="scorer", cause=cause)


def with_ending(evaluation: Evaluation, ending: ProcessExit, memory_mb: int) -> Evaluation:
    """Add what only the server sees: the candidate's output, and how its process ended."""
    output = _STACK.sub("", ending.output)[-_OUTPUT_CHARACTERS:]
    line = evaluation.line or stack_line(ending.output, "program.py")
    if ending.breach or evaluation.failure == "lost":
        return Evaluation(
            failure=ending.breach or "crash",
            cause=f"The program {ending.cause}.",
            line=line,
            output=output,
            seconds=evaluation.seconds,
        )
    changes: dict[str, Any] = {"output": output, "line": line if evaluation.failure else None}
    if evaluation.failure == "memory":
        changes["cause"] = f"{evaluation.cause}. The memory limit is {memory_mb} MB."
    return evaluation.model_copy(update=changes)


def stack_line(output: str, filename: str) -> int | None:
    """Return the innermost line of `filename` in the stack that a dying process printed."""
    stack = _STACK.search(output)
    pattern = rf'File "(?:[^"\n]*/candidate_)?{re.escape(filename)}", line (\d{{1,9}})'
    frame = stack and re.search(pattern, stack[0])
    return int(frame[1]) if frame else None
