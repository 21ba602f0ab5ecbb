"""Reads Excel and OpenDocument workbooks."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from evogrove.engine.errors import UserError
from evogrove.engine.forest.runtime.encoding import loose_text
from evogrove.tasks.data.formats import grid
from evogrove.tasks.data.formats.arrays import typed_cells
from evogrove.tasks.data.formats.table import Table, check_size, listed, tidy
from evogrove.tasks.data.settings import MARKS, DataSettings


def read_workbook(path: Path, request: grid.Request, settings: DataSettings) -> Table:
    try:
        with path.open("rb") as file:
            sheets = _filled_sheets(CalamineWorkbook.from_filelike(file), path.name, settings.sheet)
    except CalamineError as error:
        raise UserError(
            f"Cannot read {path.name} as a workbook: {error}. Save it again as .xlsx or .csv."
        ) from None
    if not sheets:
        raise UserError(f"{path.name} is empty.")
    heads = {
        name: grid.find_head(path.name, "row", lines, request, settings.header_row)
        for name, lines in sheets.items()
    }
    wanted = set(map(loose_text, request.names))
    found = {name: len(wanted & set(map(loose_text, head.names))) for name, head in heads.items()}
    name, *rivals = [name for name in sheets if found[name] == max(found.values())]
    if rivals:
        cause = "could each be the table" if found[name] else f"lack {listed(request.names)}"
        raise UserError(
            f"The sheets {listed([name, *rivals], 20)} of {path.name} {cause}. "
            f"Choose one, as in `sheet: {name}`."
        )
    head = heads[name]
    if len(sheets) > 1:
        head.notes.append(f"Read the sheet {name!r} of {path.name}; `sheet` names another.")
    written = (cell.strip() for row in head.sample for cell in row if isinstance(cell, str))
    marks = grid.marks_shown(written)
    decimal = MARKS[settings.decimal] or (marks.pop() if len(marks) == 1 else "")
    rules = grid.RowRules(head)
    body = list(rules.data(sheets[name][head.last_line :]))
    columns = (typed_cells([row[n] for _, row in body]) for n in range(rules.width))
    table = rules.table(columns, np.array([number for number, _ in body], dtype=int))
    return tidy(replace(table, decimal=decimal))


def _filled_sheets(book: CalamineWorkbook, source: str, chosen: str) -> dict[str, list[grid.Line]]:
    names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if chosen:
        names = [name for name in book.sheet_names if loose_text(name) == loose_text(chosen)]
        if not names:
            raise UserError(
                f"{source} has no sheet {chosen!r}. Its sheets are {listed(book.sheet_names, 20)}."
            )
    sheets = {}
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        check_size(source, sheet.total_height, sheet.total_width)
        lines: list[grid.Line] = list(enumerate(sheet.to_python(skip_empty_area=False), 1))
        if grid.first_lines(lines):
            sheets[name] = lines
    return sheets
