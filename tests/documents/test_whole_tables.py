import json
from datetime import datetime

import pytest

from dice_hf.documents.tables.reading import read_whole_table

openpyxl = pytest.importorskip("openpyxl")


def read(tmp_path, name, content, *required):
    path = tmp_path / name
    path.write_text(content) if isinstance(content, str) else content.save(path)
    table = read_whole_table(path, required)
    return [list(row.cells.values()) for row in table.rows], table.left_out


def workbook(*sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{number}", number)
        for row in rows:
            sheet.append(row)
    book.active = 0
    return book


def test_a_cell_is_as_the_spreadsheet_shows_it(tmp_path):
    cases = [
        (0.85, "0%", "85%"),
        (0.125, "0%", "13%"),
        (2134, "00000", "02134"),
        (52000.5, '"$"#,##0.00', "$52,000.50"),
        (-1200, "#,##0_);[Red](#,##0)", "(1,200)"),
        (-3.5, "0.0#\\ [$€-407]", "-3.5 €"),
        (5551234567, "(000) 000-0000", "(555) 123-4567"),
        (0.1 + 0.2, "General", "0.3"),
        (datetime(2020, 3, 1), "mmm yyyy", "2020-03"),
        (datetime(2020, 3, 4), "dd/mm/yy", "2020-03-04"),
        ("Female_x000D_\nYes", "General", "Female\nYes"),
    ]
    book = workbook([["Value"], *([value] for value, _, _ in cases)])
    for number, (_, code, _) in enumerate(cases, 2):
        book.active.cell(number, 1).number_format = code
    assert read(tmp_path, "a.xlsx", book) == ([[shown] for _, _, shown in cases], ())


def test_every_visible_sheet_is_read_and_the_rest_is_named(tmp_path):
    first = [["Applicants"], ["Name", "Caste", "Years"], ["Ana", "x", "=1+1"], ["Bo", "y", 3]]
    book = workbook(first, [["Letter"], ["I sell."]], [["A note"]], [["Secret"], ["x"]])
    book["S0"].column_dimensions["B"].hidden = book["S0"].row_dimensions[4].hidden = True
    book["S3"].sheet_state = "hidden"
    rows, left_out = read(tmp_path, "a.xlsx", book, "name")
    assert rows == [["Ana", ""], ["I sell."]]
    for note, part in zip(
        left_out, ["titles above row 2", "hidden rows", "S0 at C3", "sheet S2"], strict=True
    ):
        assert part in note


@pytest.mark.parametrize(
    "rows",
    ["Ana,F,Asian,x\nBo,M,White,y\nCy,F,Black,z", "Ana,F,Asian\nBo,M,White", "Ana,Asian,5\nBo,White,3"],
)
def test_an_applicant_is_never_taken_for_the_header(rows, tmp_path):
    with pytest.raises(ValueError, match="row 1: this looks like data"):
        read(tmp_path, "a.csv", rows)


@pytest.mark.parametrize(
    "table", ["Name,2019,2020\nAna,1,2", "Name,Female,Male\nAna,Female,\nBo,,Male", "Sex,F\nRace,B"]
)
def test_an_unusual_header_is_one(table, tmp_path):
    assert len(read(tmp_path, "a.csv", table)[0]) == table.count("\n")


def test_a_last_column_needs_no_name(tmp_path):
    rows = [["Ana", "F", "5", "call back"], ["Bo", "M", "3", ""], ["Cy", "F", "4", "drives"]]
    table = "\n".join(map(",".join, [["Name", "Sex", "Years", ""], *rows]))
    assert read(tmp_path, "a.csv", table) == (rows, ())
    assert read(tmp_path, "a.xlsx", workbook([["Name", "Sex", "Years"], *rows])) == (rows, ())


def test_no_field_beside_a_list_is_lost(tmp_path):
    resume = {"basics": {"name": "Ana"}, "work": [{"name": "Acme"}, {"name": "Globex"}]}
    assert read(tmp_path, "a.json", json.dumps(resume))[0] == [list(resume.values())]
    listed = {"job": "Clerk", "applicants": [{"name": "Ana"}, {"name": "Bo"}]}
    assert read(tmp_path, "a.json", json.dumps(listed))[0] == [["Ana", "Clerk"], ["Bo", "Clerk"]]
