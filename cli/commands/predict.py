import csv
import re
import runpy
import sys
import warnings
from pathlib import Path
from typing import Any

import click

from evogrove.engine.errors import UserError

# A lone sign, or a signed number, is no formula.
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?!\d*\.?\d*$))|[\t\r]")


def _escape_formula(label: Any) -> Any:
    """Put an apostrophe before a cell such as =A1, which a spreadsheet would run as a formula."""
    return f"'{label}" if isinstance(label, str) and _FORMULA.match(label) else label


def _load(folder: Path) -> Any:
    from zipfile import BadZipFile

    from evogrove.engine.forest.export.model_files import MODULE, WEIGHTS

    if absent := [name for name in (MODULE, WEIGHTS) if not (folder / name).is_file()]:
        raise UserError(
            f"{folder} has no {' and no '.join(absent)}. Give the folder that "
            "`evogrove export` wrote for a forest run."
        )
    try:
        return runpy.run_path(str(folder / MODULE))["model"]
    except (OSError, EOFError, BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise UserError(f"The model in {folder} is damaged ({error}). Export it again.") from None


@click.command()
@click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.argument("data", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--options", default="", help="YAML on how to read DATA, such as 'sheet: March'.")
def predict(folder: Path, data: Path, options: str) -> None:
    """Print an exported model's prediction for each row of DATA, as CSV.

    Classes also get calibrated probabilities. This runs DIR/model.py: use one that you trust.
    """
    from evogrove.engine.forest.dataset.schema import Schema
    from evogrove.engine.text.options import check_options, pick_settings, read_options
    from evogrove.tasks.data.loading import read_rows
    from evogrove.tasks.data.settings import DataSettings

    given = read_options(options)
    check_options(given, [DataSettings])
    model = _load(folder)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        schema = Schema.model_validate(model.schema)
        rows, ids = read_rows(data, schema, pick_settings(DataSettings, given))
        try:
            predictions, probabilities = model.answer(rows)
        except ValueError as error:
            raise UserError(f"{data.name}: {error}") from None
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        click.echo(f"Warning: {message}", err=True)

    header = ["prediction", *(f"probability_{label}" for label in schema.classes)]
    columns = [map(_escape_formula, predictions.tolist()), *probabilities.T.tolist()]
    if ids:
        header.insert(0, "id")
        columns.insert(0, map(_escape_formula, ids))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(zip(*columns, strict=True))
