"""These options are shared by `run` and `resume`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import click
from pydantic import ValidationError

from evogrove.cli.arguments import allow_option, cluster_option, unconfined_option, workspace_option
from evogrove.client.llm.providers import with_models
from evogrove.client.settings import LoopSettings, StopLimits
from evogrove.client.unattended.plan import LoopPlan

_SETTINGS = {**LoopSettings.model_fields, **StopLimits.model_fields}
_METAVARS = {"model": "PROVIDER:NAME", "base_url": "URL", "price": "MODEL=IN,OUT"}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _option(name: str) -> Callable[..., Any]:
    field = _SETTINGS[name]
    kind = next(iter(get_args(field.annotation)), field.annotation)
    if kind is bool:
        flags = f"{_flag(name)}/{_flag(f'no_{name}')}"
        return click.option(flags, default=None, help=field.description)
    folder = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
    return click.option(
        _flag(name),
        type=folder if kind is Path else kind,
        multiple=field.default == (),
        metavar=_METAVARS.get(name),
        help=f"{field.description}{f' Default: {field.default}.' if field.default else ''}",
    )


def loop_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        *map(_option, _SETTINGS),
        click.option("--json", "as_json", is_flag=True, help="Print the result as a JSON object."),
        workspace_option,
        click.option(
            "--server",
            metavar="URL",
            help="Use a running `evogrove serve --http`, with the token in $EVOGROVE_TOKEN.",
        ),
        cluster_option,
        allow_option,
        unconfined_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@dataclass(frozen=True)
class Choices:
    """These are the values that the user gave to `loop_options`."""

    as_json: bool
    workspace: Path
    server: str | None
    cluster: str | None
    allow: list[Path]
    unconfined: bool
    given: dict[str, Any]  # the settings and limits that were typed

    @classmethod
    def of(cls, values: dict[str, Any]) -> "Choices":
        given = {name: values[name] for name in _SETTINGS if values[name] not in (None, ())}
        choices = cls(given=given, **{k: v for k, v in values.items() if k not in _SETTINGS})
        if choices.server and (choices.cluster or choices.allow or choices.unconfined):
            raise click.ClickException(
                "With --server, give --cluster, --allow and --unconfined to that `evogrove serve`."
            )
        return choices

    def amend(self, plan: LoopPlan) -> LoopPlan:
        """Return `plan` with the typed options applied. A limit that was typed counts from now."""
        settings = with_models(plan.settings, self.given.get("model", plan.settings.model))
        try:
            settings = settings.changed(self.given)
            limits = plan.limits.changed(self.given)
        except ValidationError as error:
            problem = error.errors()[0]
            flag = _flag(str(problem["loc"][0]))
            raise click.ClickException(
                f"{flag} cannot be {problem['input']}. {problem['msg']}."
            ) from error
        fresh = set(self.given)
        if settings.model and not plan.settings.model:
            fresh.add("steps")  # it will count the models' steps, not the proposer's
        origins = {name: used for name, used in plan.origins.items() if name not in fresh}
        return plan.model_copy(update={"settings": settings, "limits": limits, "origins": origins})
