import zipfile

import numpy as np
import openpyxl
import pytest

from evogrove.tasks.data.files import read_table
from evogrove.tasks.data.formats.grid import Request
from evogrove.tasks.data.settings import DataSettings

REGIONS = ["North", "South", "East"]


def read(path):
    return read_table(path, Request(["sales"]), DataSettings())


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([None, "Sales by region"])
    book.active.append([None, "region", "year", "sales"])
    for n in range(12):
        book.active.append([None, REGIONS[n // 4], None if n == 11 else 2020 + n // 6, n])
    for cells in ("B1:D1", "B3:B6", "B7:B10", "B11:B14", "C3:C8"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    columns = read(tmp_path / "a.xlsx").columns
    assert columns["region"].tolist() == np.repeat(REGIONS, 4).tolist()
    np.testing.assert_array_equal(columns["year"], [2020] * 6 + [2021] * 5 + [np.nan])


def test_merged_cells_in_opendocument(tmp_path):
    def cell(text, more=""):
        body = f"<text:p>{text}</text:p>"
        return f'<table:table-cell office:value-type="string" {more}>{body}</table:table-cell>'

    merged, covered = 'table:number-rows-spanned="2"', "<table:covered-table-cell/>"
    rows = [
        cell("sales") + cell("region"),
        cell(1) + cell("North", merged),
        cell(2) + covered,
        cell(3),
    ]
    body = '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
    body += "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="A">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert read(tmp_path / "a.ods").columns["region"].tolist() == ["North", "North", ""]


@pytest.mark.parametrize("money", ["{:.2f}", '"${:,.2f}"'])
@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize("label", ["{} Total,", "Total {},", "{},Subtotal", "{} Average,"])
def test_subtotals_are_left_out(label, above, money, save):
    rng, text, lines = np.random.default_rng(0), "region,shop,year,staff,sales\n", []
    summarise = np.mean if "Average" in label else np.sum
    figures = np.stack([rng.integers(1, 20, (3, 8)), 3000 * rng.random((3, 8))], axis=-1)
    row = "{},2024,{:g}," + money + "\n"
    for region, block in zip(REGIONS, figures, strict=True):
        rows = [row.format(f"{region},s{n}", *pair) for n, pair in enumerate(block)]
        rows.insert(0 if above else 8, row.format(label.format(region), *summarise(block, axis=0)))
        text += "".join(rows)
        lines += rows[1:] if above else rows[:-1]
    table = read(save(text + row.format("Grand Total,", *figures.sum((0, 1)))))
    assert [text.splitlines(keepends=True)[place - 1] for place in table.places] == lines
    assert "Left out 4 rows of totals" in table.notes[0]


@pytest.mark.parametrize("word", ["Total", "Colgate Total", "Average"])
def test_a_brand_or_a_rating_is_no_total(word, save):
    rng = np.random.default_rng(0)
    for _ in range(30):
        kinds = rng.choice([word, "Other", "Good", "Poor"], 40)
        columns = {"kind": kinds, "year": [2024] * 40, "new": rng.integers(2, size=40)}
        assert len(read(save(columns | {"sales": rng.integers(9, size=40)}))) == 40
