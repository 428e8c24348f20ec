import csv
import gzip
import io
import json
import subprocess
import sys
from datetime import datetime

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dice_hf.documents.tables.reading import format_csv, read_records, read_table, read_texts
from dice_hf.documents.tables.rows import tidy
from dice_hf.utils import decoding

ROWS = [("The café, “shut”", "a"), ("Two; words", "b")]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]
CSV = 'text,label\n"The café, “shut”",a\nTwo; words,b\n'
TSV = "text\tlabel\nThe café, “shut”\ta\nTwo; words\tb\n"
SAVED = {
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": TSV.encode("utf-16"),
    "utf-16, big-endian": f"\ufeff{TSV}".encode("utf-16-be"),
    "utf-32": TSV.encode("utf-32"),
    "windows-1252": CSV.encode("cp1252"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "semicolons": 'sep=;\ntext;label;\nThe café, “shut”;a;\n"Two; words";b;\n',
    "header case": CSV.replace("text,label", " Text , LABEL"),
    "title and blank rows": "My text, labelled\n,\n" + CSV.replace("a\n", "a\n\n,\n"),
    "joined files": CSV.replace("a\n", "a\n\ufefftext,label\n"),
    "header again in another case": CSV.replace("a\n", "a\nText, LABEL,\n"),
    "header again in another order": 'text,label\n"The café, “shut”",a\nlabel,text\nb,Two; words\n',
    "index last": 'text,label,\n"The café, “shut”",a,0\nTwo; words,b,1\n',
    "markdown": "# Terms\n\n| text | label |\n|:--|--:|\n| The café, “shut” | a |\n| Two; words | b |\n",
    "markdown without outer bars": "text | label\n--- | ---\nThe café, “shut” | a\nTwo; words | b\n",
    "grid": "+--+--+\n|text|label|\n+==+==+\n|The café, “shut”|a|\n+--+--+\n|Two; words|b|\n+--+--+\n",
    "underlined header": CSV.replace("label\n", "label\n----,-----\n"),
    "aligned": 'text, label\n"The café, “shut”"  , a\nTwo; words , b\n',
    "no-break spaces": CSV.replace(" ", "\xa0"),
    "fenced": f"```csv\n{CSV}```\n",
    "total": CSV + 'Total,"$1,200.50"\n',
    "json": json.dumps(RECORDS, indent=2),
    "json under a key": json.dumps({"version": 1, "rows": RECORDS}),
    "json columns": json.dumps({"text": [ROWS[0][0], ROWS[1][0]], "label": ["a", "b"]}),
    "pandas json": json.dumps({"text": {"0": ROWS[0][0], "1": ROWS[1][0]}, "label": {"0": "a", "1": "b"}}),
    "jsonl": "\n\n".join(map(json.dumps, RECORDS)),
}


def save(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(path):
    return [(row["text"], row["label"]) for row in read_table(path, ["text", "label"])]


@pytest.mark.parametrize("form", SAVED)
def test_every_saved_form_gives_the_clean_rows(tmp_path, form):
    assert read(save(tmp_path, SAVED[form])) == ROWS


def workbook(**sheets):
    book, saved = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def test_a_workbook_gives_the_sheet_that_has_the_columns(tmp_path):
    table = [["My terms"], [], [None, "Text", "Label"], *([None, *row] for row in ROWS), [None, "Total", 2]]
    assert read(save(tmp_path, workbook(Notes=[["Draft"]], Terms=table))) == ROWS
    with pytest.raises(ValueError, match="sheets May, June each hold a table"):
        read(save(tmp_path, workbook(May=table, June=table)))
    with pytest.raises(ValueError, match="no header row that names text, label; its sheets are Notes"):
        read(save(tmp_path, workbook(Notes=[["Draft"]])))


@pytest.mark.parametrize(
    "content",
    [
        "Full name,Paid on,Sum\nAnn Lee,2024-05-01,12\nTotal,,12\n",
        "Payments, May\n\nFull name;Paid on;Sum\nAnn Lee;2024-05-01;12\n\nTotal;;12\n",
        '{"Full name": "Ann Lee", "Paid on": "2024-05-01", "Sum": 12}',
        workbook(A=[["Payments"], ["Full name", "Paid on", "Sum"], ["Ann Lee", datetime(2024, 5, 1), 12.0]]),
    ],
    ids=["csv", "titled", "json", "xlsx"],
)
def test_a_table_of_unknown_columns_keeps_its_headers_as_typed(tmp_path, content):
    (row,) = read_table(save(tmp_path, content))
    found = {header: row[name] for name, header in row.headers.items()}
    assert found == {"Full name": "Ann Lee", "Paid on": "2024-05-01", "Sum": "12"}


@pytest.mark.parametrize("content", ["\nNote\nA cook\n", workbook(A=[[], ["Note"], ["A cook"]])], ids=type)
def test_a_single_unknown_column(tmp_path, content):
    assert [row.cells for row in read_table(save(tmp_path, content))] == [{"note": "A cook"}]


def test_an_unnamed_column_is_kept_unless_it_numbers_the_rows(tmp_path):
    rows = read_table(save(tmp_path, ",name,%,note\n0,Ann,12,a\n1,Bo,40,b\n"))
    assert rows[1].cells == {"name": "Bo", "unnamed_3": "40", "note": "b"}
    assert rows[1].headers["unnamed_3"] == "%"


def test_the_word_total_can_be_data(tmp_path):
    assert read(save(tmp_path, "text,label\nTotal,old\n")) == [("Total", "old")]
    assert read_texts(save(tmp_path, "text\nTotal\n")) == ["Total"]


def test_parquet(tmp_path):
    path = tmp_path / "data.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), path)
    assert read(path) == ROWS
    with pytest.raises(ValueError, match="not a complete Parquet"):
        read(save(tmp_path, path.read_bytes()[:-20]))


def test_quotation_marks_in_a_typed_tsv_are_text(tmp_path):
    assert read(save(tmp_path, 'text\tlabel\n"No," she said\ta\n')) == [('"No," she said', "a")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\ntext,label\nok,a\n\nno label,\n", "row 5: 'label' is empty"),
        ("text,label\nwell, no,a\n", "row 2: 3 cells under 2"),
        ('text,label\nok,a\n"open,b\nnext,c\n', "row 3: a quotation mark"),
        ("text,label,\nok,a,\nwell, no,b\n", "row 3: 3 cells under 2"),
        ('text\tlabel\nHe said\t"I am\nShe was\ttall."\n', "row 2: a quotation mark"),
        ('text\tlabel\n"Open\ta\nshut"\tb\n', "row 2: a quotation mark"),
        (
            'text\tlabel\n"Hi," he said\ta\n"He said ""no"" twice"\tb\n',
            "row 2: a quotation mark",
        ),
        ('"text"\t"label"\n"ok"\t"a"\n"a "b" c"\t"b"\n', "row 3: a quotation mark"),
        ("baby,young\ntext,label\ntoddler,young\n", "row 2: the rows above this one look like data"),
        ('[{"text": "x", "Text": "y", "label": "a"}]', "item 1: 'text' holds several"),
        ('[{"text": "\\ud83d", "label": "a"}]', "item 1: 'text' is not valid Unicode"),
        ('{"text": {"0": "x"}, "label": {"0": "a", "1": "b"}}', "item 2: 'text' is empty"),
        (TSV.encode("utf-16-le"), "NUL bytes"),
        ("text,label,notes\nx,a,b\nlabel,id,text\n", "row 3: this could be the header of another table"),
        ("text,label,Label\nx,a,b\n", "row 1: two columns"),
        ("body,label\nx,a\n", "no header row that names text, label"),
        ("text,label\n", "no rows"),
        ("", "no rows"),
        ('{"text": "x", "label": "a"}\n{"text": oops}', "line 2: not valid JSON"),
        ('{"text": "x", "label": "a"}\n\n{"text": "y"}', "line 3: 'label' is empty"),
        ('[{"text": ["x"], "label": "a"}]', "item 1: 'text' holds several"),
        ('[{"text": "x", "label": NaN}]', "item 1: 'label' is empty"),
        (b"PK\x03\x04", "cannot be read as a workbook"),
        (gzip.compress(b"text", mtime=0), "unpack"),
    ],
)
def test_errors_name_file_row_and_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=f"data.csv.*{message}"):
        read(save(tmp_path, content))


def test_a_file_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    path = tmp_path / "big.csv"
    with path.open("wb") as file:
        file.truncate(decoding.MAX_BYTES + 1)
    monkeypatch.setattr(type(path), "open", lambda *args: pytest.fail("the file was opened"))
    with pytest.raises(ValueError, match="limit of 256 MB"):
        read(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "One, two.\n\n[Three].\n"),
        ("a.txt", "id\tSentence\n1\tOne, two.\n2\t[Three].\n"),
        ("a.csv", "prompt\nOne, two.\n[Three].\n"),
        ("a.txt", 'id,text\n1,"One, two."\n2,[Three].\n'),
        ("a.md", "| text |\n|---|\n| One, two. |\n| [Three]. |\n"),
        ("a.csv", 'Text\nid,text\n1,"One, two."\n2,[Three].\n'),
        ("a.json", '["One, two.", "[Three]."]'),
        ("a.jsonl", '{"text": "One, two."}\n{"text": ""}\n{"text": "[Three]."}'),
    ],
)
def test_texts_come_from_lines_or_a_column(tmp_path, name, content):
    assert read_texts(save(tmp_path, content, name)) == ["One, two.", "[Three]."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n1,One line\nand the next\n", "row 3: the row ends before 'text'"),
        ("id,kind,body\n1,text,Hello\n2,text,Bye\n", "row 2: the rows above this one look like data"),
        ("text\nHello\nPrompt, she said\nWell, no\n", "row 1 or row 3 could be the header"),
    ],
)
def test_texts_are_not_dropped_in_silence(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read_texts(save(tmp_path, content))


def test_a_cell_that_names_a_column_is_no_header(tmp_path):
    rows = read_records(save(tmp_path, "kind,resume\ntext,A cook\nscan,A pilot\n"), ["text", "resume"], "")
    assert [row["resume"] for row in rows] == ["A cook", "A pilot"]


def test_a_list_in_a_single_record_is_not_the_table(tmp_path):
    record = {"_id": 7, "id": 8, "resume": "A cook", "skills": ["soup", "bread"]}
    rows = read_records(save(tmp_path, json.dumps(record), "a.jsonl"), ["text", "resume"], "")
    assert [row["resume"] for row in rows] == ["A cook"]


def test_cells_keep_their_bars_quotes_tabs_and_lines(tmp_path):
    assert read(save(tmp_path, "text,label\n-,-\n")) == [("-", "-")]
    markdown = '| text | label |\n|-|-|\n| "a \\| b | x |\n| c" | y |\n'
    assert read(save(tmp_path, markdown)) == [('"a | b', "x"), ('c"', "y")]
    assert read(save(tmp_path, 'text\tlabel\n"Zoë\ncook\t2020"\ta\n')) == [("Zoë\ncook\t2020", "a")]


def test_parquet_bytes_are_text_and_whole_numbers_have_no_point(tmp_path):
    path = tmp_path / "data.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"text": ["Zoë".encode()], "label": [1.0]}), path)
    assert read(path) == [("Zoë", "1")]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("=+-@'\",;\t\n aé", min_size=1).map(tidy).filter(bool), min_size=1, max_size=4))
def test_written_csv_holds_no_formula_and_reads_back(tmp_path_factory, texts):
    written = format_csv([("text", "label"), *((text, "a") for text in texts)])
    assert not any(cell[0] in "=+-@" for row in csv.reader(io.StringIO(written[1:])) for cell in row)
    assert read(save(tmp_path_factory.getbasetemp(), written, "round.csv")) == [(text, "a") for text in texts]


def test_the_command_line_reads_without_heavy_imports():
    code = (
        "import sys; import dice_hf.documents.tables.reading;"
        "sys.exit(bool({'torch', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
