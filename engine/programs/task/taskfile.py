"""Declares what task.yaml may say, and how a run's options change it."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from evogrove.engine.errors import UserError
from evogrove.engine.text.yaml_text import load_yaml

Value = bool | int | float | str
OVERRIDABLE = ("timeout", "scorer_timeout", "memory", "repeats", "environment")
CHOICES = ("initial", "config")  # options that choose among the files of a peer's folder
MAX_SECONDS = 86_400
MAX_INSTANCES = 1000
MAX_REPEATS = 100
_RESERVED = (*OVERRIDABLE, *CHOICES, "program", "seed", "score", "instance")
_STRICT = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Parameter(BaseModel):
    """A parameter is a value of the task's own, such as a size. Its default gives its type."""

    model_config = _STRICT

    default: Value
    min: int | float = -math.inf
    max: int | float = math.inf

    @model_validator(mode="before")
    @classmethod
    def _from_bare_default(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"default": given}

    @model_validator(mode="after")
    def _within_range(self) -> Self:
        if not isinstance(self.default, str) and not self.min <= self.default <= self.max:
            raise ValueError(f"must be from {self.min} to {self.max}, not {self.default}")
        return self


class Stage(BaseModel):
    """A stage holds instances, and the mean score on them that a program needs to go on."""

    model_config = _STRICT

    instances: list[JsonValue] = Field(min_length=1)
    threshold: float | None = None


class TaskFile(BaseModel):
    model_config = _STRICT

    name: str = Field("", description="The task's name. By default, its folder's.")
    description: str = Field(min_length=1, description="The goal, the interface and the rules.")
    minimise: bool = Field(
        False,
        validation_alias=AliasChoices("minimise", "minimize"),
        description="Whether a lower score is better.",
    )
    timeout: float = Field(
        30.0, gt=0, le=MAX_SECONDS, description="Seconds for a candidate, over all calls to it."
    )
    scorer_timeout: float = Field(
        30.0, gt=0, le=MAX_SECONDS, description="Further seconds for the scorer's own work."
    )
    memory: int = Field(
        2048, ge=256, le=2**22, description="Megabytes for a candidate, beyond loaded libraries."
    )
    parameters: dict[str, Parameter] = Field({}, description="Values that a run's options may set.")
    best_known: float | list[dict[str, Value]] | None = Field(
        None, description="The best known score, or rows of parameter values with their `score`."
    )

    instances: list[JsonValue] = Field([], description="Test cases, each passed to the scorer.")
    stages: list[Stage] = Field([], description="Instances in groups, from cheap to dear.")
    test_instances: list[JsonValue] = Field(
        [], max_length=MAX_INSTANCES, description="Instances that only the final test scores."
    )
    repeats: int = Field(
        1, ge=1, le=MAX_REPEATS, description="Trials of each instance, each with its own seed."
    )
    environment: str = Field("", description="The folder of the task's own Python or toolchain.")
    initial: str = Field("", description="The initial program's file, if that is not plain.")
    build: str = Field("", description="The shell command that compiles a program.")
    build_timeout: float = Field(60.0, gt=0, le=MAX_SECONDS, description="Seconds for the build.")
    run: str = Field("", description="The shell command that runs a program.")
    config: str = Field("", description="Which of an OpenEvolve folder's YAML files to read.")

    @field_validator("initial", "config")
    @classmethod
    def _bare_name(cls, name: str) -> str:
        if not re.fullmatch(r"(\w[\w .+-]*\.\w+)?", name):
            raise ValueError(f"must name a file in the task's folder, not {name!r:.80}")
        return name

    @model_validator(mode="after")
    def _usable_plan(self) -> Self:
        if self.instances and self.stages:
            raise ValueError("give `instances` or `stages`, not both")
        if self.plan[-1].threshold is not None:
            raise ValueError("the last stage can have no threshold, since no stage follows it")
        if sum(len(stage.instances) for stage in self.plan) > MAX_INSTANCES:
            raise ValueError(f"there may be {MAX_INSTANCES:,} instances; loop over more in score()")
        searched = {json.dumps(i, sort_keys=True) for stage in self.plan for i in stage.instances}
        for number, instance in enumerate(self.test_instances, 1):
            if json.dumps(instance, sort_keys=True) in searched:
                raise ValueError(
                    f"entry {number} of test_instances is one that the search scores too, so it "
                    "would test nothing. Replace it with a new one"
                )
        if self.build and not self.run:
            raise ValueError("`build` needs `run`, the command that starts what was built")
        return self

    @property
    def has_instances(self) -> bool:
        return bool(self.instances or self.stages)

    @property
    def plan(self) -> list[Stage]:
        """Return the stages. A task that declares none has a single one."""
        return self.stages or [Stage(instances=self.instances or [None])]

    @field_validator("parameters")
    @classmethod
    def _usable_names(cls, parameters: dict[str, Parameter]) -> dict[str, Parameter]:
        for name in parameters:
            if not name.isidentifier() or name in _RESERVED:
                raise ValueError(
                    f"{name!r} must be a Python name, and none of {', '.join(_RESERVED)}"
                )
        return parameters

    @model_validator(mode="after")
    def _usable_records(self) -> Self:
        for row in self.best_known if isinstance(self.best_known, list) else []:
            if row.keys() - self.parameters.keys() != {"score"} or isinstance(row["score"], str):
                raise ValueError(f"best_known: {row} must hold a `score` and declared parameters")
        return self

    @property
    def option_names(self) -> tuple[str, ...]:
        return (*OVERRIDABLE, *self.parameters)

    @classmethod
    def parse(cls, text: str, defaults: Mapping[str, Any], what: str = "task.yaml") -> "TaskFile":
        """Parse and check the text of a task.yaml. A key that is left empty keeps its default."""
        given = load_yaml(text, what) or {}
        if not isinstance(given, dict) or not (given or defaults):
            raise UserError(f"{what} must hold `key: value` lines, with at least `description`.")
        filled = {
            key: value
            for key, value in given.items()
            if value is not None or key not in cls.model_fields
        }
        return cls.validated({**defaults, **filled}, what)

    def with_options(self, options: Mapping[str, Any]) -> "TaskFile":
        if not options:
            return self
        given = self.model_dump(exclude_unset=True)
        for name, value in options.items():
            if name in (*OVERRIDABLE, *CHOICES):
                given[name] = value
            elif name in self.parameters:
                kind = type(self.parameters[name].default)
                try:
                    typed = TypeAdapter(kind).validate_python(value, strict=isinstance(value, bool))
                except ValidationError as error:
                    problem = error.errors()[0]["msg"]
                    raise UserError(f"In the options, {name}: {problem}, not {value!r}.") from None
                given["parameters"][name]["default"] = typed
            else:
                known = ", ".join(self.option_names)
                raise UserError(f"Unknown option {name!r}. This task's options are {known}.")
        changed = self.validated(given, "the options")
        # A bare best known score is for the parameters that task.yaml gives.
        if changed.parameters != self.parameters and not isinstance(self.best_known, list):
            return changed.model_copy(update={"best_known": None})
        return changed

    def best_known_for(self, parameters: Mapping[str, Value]) -> float | None:
        if not isinstance(self.best_known, list):
            return self.best_known
        for row in self.best_known:
            if all(row.get(name, value) == value for name, value in parameters.items()):
                return float(row["score"])
        return None

    @classmethod
    def validated(cls, given: dict[str, Any], source: str) -> "TaskFile":
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:3]))
        if first["type"] == "extra_forbidden":
            inner = Stage if first["loc"][0] == "stages" else Parameter
            keys = (cls if len(first["loc"]) == 1 else inner).model_fields
            problem = f"{place} is not a known key. The keys are {', '.join(keys)}"
        elif first["type"] == "missing":
            problem = f"{place} is missing"
        elif first["type"] == "value_error":
            problem = f"{place} {first['ctx']['error']}".strip()
        else:
            problem = f"{place}: {first['msg']}, not {first['input']!r:.80}"
        raise UserError(f"In {source}, {problem}.")
