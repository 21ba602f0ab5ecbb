"""Reads a run's `options` from YAML, and checks them against the settings models of its kind."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from evogrove.engine.errors import UserError
from evogrove.engine.text.yaml_text import load_yaml

Settings = TypeVar("Settings", bound=BaseModel)


def read_options(text: str) -> dict[str, Any]:
    options = load_yaml(text, "options")
    if options is None:
        return {}
    if not isinstance(options, dict):
        raise UserError(
            f"options must be YAML with a `name: value` on each line, but got {text[:80]!r}. "
            "Put a space after each colon, as in `policy: greedy`."
        )
    return {str(name): value for name, value in options.items()}


def check_options(
    options: Mapping[str, Any], models: Sequence[type[BaseModel]], others: Iterable[str] = ()
) -> dict[str, Any]:
    """Return every setting of `models` as JSON data. The caller checks the names in `others`."""
    known = sorted({*others, *(name for model in models for name in model.model_fields)})
    for name in options:
        if name not in known:
            near = "".join(f" Did you mean {m}?" for m in get_close_matches(name, known, 1))
            raise UserError(
                f"Unknown option {name[:60]!r}.{near} The options are: {', '.join(known)}."
            )
    return {
        name: value
        for model in models
        for name, value in pick_settings(model, options).model_dump(mode="json").items()
    }


def pick_settings(model: type[Settings], options: Mapping[str, Any]) -> Settings:
    """Build `model` from those of the options that are its fields."""
    try:
        return model.model_validate({k: v for k, v in options.items() if k in model.model_fields})
    except ValidationError as error:
        problem = error.errors()[0]
        if not problem["loc"]:
            raise UserError(f"The options do not fit together: {problem['msg']}.") from error
        name = str(problem["loc"][0])
        raise UserError(
            f"Option {name} cannot be {options.get(name)!r:.80}: {problem['msg']}. "
            f"It sets: {model.model_fields[name].description}"
        ) from error
