"""Reads Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from evogrove.engine.errors import UserError
from evogrove.engine.forest.runtime.encoding import loose_text
from evogrove.tasks.data.formats import grid
from evogrove.tasks.data.formats.arrays import typed_cells
from evogrove.tasks.data.formats.margins import tidy
from evogrove.tasks.data.formats.table import Table, check_size, listed
from evogrove.tasks.data.settings import MARKS, DataSettings

Merged = tuple[int, int, int]
"""These are the first row, the last row and the first column of a merged cell, counted from 0."""
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read_workbook(path: Path, request: grid.Request, settings: DataSettings) -> Table:
    try:
        with path.open("rb") as file:
            return _read_book(path, CalamineWorkbook.from_filelike(file), request, settings)
    except (CalamineError, ElementTree.ParseError) as error:
        raise UserError(
            f"Cannot read {path.name} as a workbook: {error}. Save it again as .xlsx or .csv."
        ) from None


def _read_book(
    path: Path, book: CalamineWorkbook, request: grid.Request, settings: DataSettings
) -> Table:
    sheets = _filled_sheets(book, path.name, settings.sheet)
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
    _fill_merged(sheets[name], _merged_cells(path, book, name), head.last_line)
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


def _fill_merged(lines: list[grid.Line], merged: Iterable[Merged], start: int) -> None:
    """Repeat the value of each merged cell in all its rows, from row `start` on."""
    for top, bottom, column in merged:
        if start <= top < len(lines) and column < len(lines[top][1]):
            for _, row in lines[top + 1 : bottom + 1]:
                row[column] = lines[top][1][column]


def _merged_cells(path: Path, book: CalamineWorkbook, name: str) -> Iterable[Merged]:
    try:
        ranges = book.get_sheet_by_name(name, load_merged_cells=True).merged_cell_ranges
    except MergedCellsNotSupported:
        return _merged_in_ods(path, name)
    return [(top, bottom, column) for (top, column), (bottom, _) in ranges]


def _merged_in_ods(path: Path, name: str) -> Iterator[Merged]:
    """Find the merged cells of an OpenDocument sheet, which calamine does not report."""
    sheet, row = "", 0
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, node in ElementTree.iterparse(content, ("start", "end")):
            if (event, node.tag) == ("start", f"{_ODS}table"):
                sheet, row = node.get(f"{_ODS}name"), 0
            elif (event, node.tag) == ("end", f"{_ODS}table-row"):
                column = 0
                for cell in node if sheet == name else ():
                    if (height := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                        yield row, row + height - 1, column
                    column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
                row += int(node.get(f"{_ODS}number-rows-repeated", 1))
                node.clear()
