"""Checks a construction again, by handing it to the scorer in place of a program's answer."""

import json
from collections.abc import Iterator
from dataclasses import replace

from pydantic import JsonValue

from evogrove.engine.programs.evaluator import Evaluate
from evogrove.engine.programs.task.definition import ProgramTask

# The scorer may call any function that the initial program has.
_ANSWER = """import json

def _answer(*args, **kwargs):
    return json.loads({text!r})

globals().update(dict.fromkeys({names!r}, _answer))
"""


def _as_text(value: JsonValue, separator: str = "\n") -> str:
    """Lay a construction out as a command would print it, with a row on each line."""
    if isinstance(value, list):
        return separator.join(_as_text(each, " ") for each in value)
    return value if isinstance(value, str) else json.dumps(value)


def _stand_ins(task: ProgramTask, construction: JsonValue) -> Iterator[tuple[ProgramTask, str]]:
    """Yield programs that answer with the construction, in each form that scorers often take."""
    forms = [construction]
    if isinstance(construction, dict):
        values = list(construction.values())
        forms.append(values if len(values) > 1 else next(iter(values), None))
    for form in forms:
        if task.declared.run:
            commands = {"build": "", "run": f"cat program{task.suffix}"}
            yield replace(task, declared=task.declared.model_copy(update=commands)), _as_text(form)
        else:
            yield task, _ANSWER.format(text=json.dumps(form), names=task.functions())


async def recheck(
    evaluate: Evaluate, task: ProgramTask, construction: JsonValue, seed: int
) -> float | None:
    """Return the construction's score, or None if the scorer does not take it as an answer."""
    instances = task.search_instances
    if len(instances) > 1:  # it then has an entry for each
        if not isinstance(construction, list) or len(construction) != len(instances):
            return None
        total = 0.0
        for instance, entry in zip(instances, construction, strict=True):
            if (score := await recheck(evaluate, task.on([instance]), entry, seed)) is None:
                return None
            total += score
        return total / len(instances)
    for stand_in, source in _stand_ins(task, construction):
        if (score := (await evaluate(stand_in, source, seed)).score) is not None:
            return score
    return None
