"""Seed graphs and the built-in proposer share these pieces of lambda text about text columns."""

from evogrove.engine.forest.dataset.schema import Column
from evogrove.engine.forest.dataset.storage import DataSummary

_MAX_COLUMNS = 8
"""Beyond this many columns of one sort, only their joint model is fitted."""
_MAX_JOINED = 64
_COMPONENTS = 48  # The text columns share this many.


def text_outputs(about: DataSummary) -> list[str]:
    """Return the seed graph's outputs: linear predictions from the text and name columns."""
    return [f"lambda input: {expression}" for expression in _predictions(about)]


def text_columns(about: DataSummary) -> list[str]:
    """Return expressions in `input` for boosters and networks, each of (rows,) or (rows, k)."""
    columns = _with_text(about)[:_MAX_COLUMNS]
    count = min(24, _COMPONENTS // max(1, len(columns)))
    return [
        *_predictions(about),
        *(_call("text_components", [c], f"count={count}") for c in columns),
        *(f"fit.text_length(input[{c.name!r}])" for c in columns if c.kind == "id"),
    ]


def _with_text(about: DataSummary) -> list[Column]:
    """Return the columns that offer their strings, those with the most values first."""
    distinct = {summary.name: summary.distinct for summary in about.inputs}
    columns = [column for column in about.data_schema.columns if column.text]
    return sorted(columns, key=lambda column: -distinct[column.name])


def _predictions(about: DataSummary) -> list[str]:
    groups = []
    for tokens in ("words", "characters"):
        columns = [column for column in _with_text(about) if column.text == tokens]
        groups += [[column] for column in columns if len(columns) <= _MAX_COLUMNS]
        groups += [columns[:_MAX_JOINED]] if len(columns) > 1 else []
    return [_call("text_linear", group) for group in groups]


def _call(helper: str, columns: list[Column], *options: str) -> str:
    inputs = [f"input[{column.name!r}]" for column in columns]
    return f"fit.{helper}({', '.join([*inputs, *options, f'tokens={columns[0].text!r}'])})"
