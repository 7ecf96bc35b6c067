import csv
import io
import json
import tracemalloc
import zipfile

import openpyxl
import pytest
from hypothesis import given, strategies as st

from evenhand import score_file
from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.data.files import objects, read_rows
from evenhand.data.files.source import MAX_ROW_CHARACTERS, MAX_STREAMED_BYTES
from evenhand.jobs.labels.spellings import read_flag, read_winner

NAMES = ["prompt", "model", "output"]
ROWS = [["Où est le café?", "v1", 'He said "yes", then;\nleft\tit|there'], ["2+2?", "v2", "  4"]]
OBJECTS = [dict(zip(["Question", "Model Name", "response"], row, strict=True)) for row in ROWS]
LINES = "".join(json.dumps(each) + "\n" for each in OBJECTS)


def delimited(separator=",", rows=ROWS):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([list(OBJECTS[0]), *rows])
    return text.getvalue()


def cells(path, names=NAMES):
    return [[row.text(name) for name in names] for row in read_rows(path, names)]


@pytest.fixture
def saved(tmp_path):
    def save(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(merge=None, **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return save


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.csv", delimited(), "utf-8"),
        ("a.CSV", delimited(), "utf-8-sig"),
        ("a.csv", "sep=;\n" + delimited(";"), "utf-8"),
        ("a.csv", "Answers, March; draft\n,,\n\n" + delimited("|") + "\n||\n", "utf-8"),
        ("a.csv", delimited(rows=ROWS[:1]) + delimited(rows=ROWS[1:]), "utf-8"),
        ("a.csv", delimited() + "Total,,12\n", "utf-8"),
        ("a.tsv", delimited("\t"), "utf-8"),
        ("a.txt", delimited("\t"), "utf-16"),
        ("a.json", json.dumps(OBJECTS, indent=2), "utf-8-sig"),
        ("a.json", json.dumps({"tags": [{"x": 1}], "model": "v", "data": OBJECTS}), "utf-8"),
        ("a.json", LINES, "utf-8"),
        ("a.jsonl", "\n" + LINES + "\n{}\n", "utf-16"),
        ("a.jsonl", json.dumps(OBJECTS), "utf-8"),
        ("a.txt", LINES, "utf-8"),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(saved, name, text, encoding):
    assert cells(saved(name, text, encoding)) == ROWS


@given(st.sampled_from(",;\t|"), st.lists(st.text(',;\t|"\n\r a', min_size=1), min_size=1, max_size=4))
def test_answers_never_change_the_separator(tmp_path_factory, separator, answers):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    rows = [["q", "m", answer] for answer in answers]
    path.write_bytes(delimited(separator, rows).encode())
    assert cells(path) == rows


@pytest.mark.parametrize("text", ["Não, a ação é ótima", "naïve résumé, 20°C, €5", "Très bien, à bientôt"])
def test_a_legacy_encoding_is_found_even_late_in_the_file(saved, text):
    rows = [["q", "m", "plain words " * 1000]] * 100 + [["q", "m", text]]
    with pytest.warns(EvenhandWarning, match="read as cp1252"):
        assert cells(saved("a.csv", delimited(rows=rows), "cp1252"))[-1][2] == text


def test_a_single_column_keeps_its_commas(saved):
    assert cells(saved("a.csv", 'Answer\nYes, it is; truly\n"a\nb"\n'), ["output"]) == [
        ["Yes, it is; truly"],
        ["a\nb"],
    ]


def test_typed_spaces_after_commas_are_not_data(saved):
    assert cells(saved("a.csv", 'prompt, model, output\nq, v1 , "a, b"\n')) == [["q", "v1", "a, b"]]


def test_rows_are_numbered_as_in_a_spreadsheet_and_can_be_read_twice(saved):
    table = read_rows(saved("a.csv", "Title\n" + delimited()), NAMES)
    assert [row.number for row in table] == [row.number for row in table] == [3, 4]


def test_an_exact_name_beats_a_synonym_and_other_columns_keep_theirs(saved):
    table = read_rows(saved("a.csv", ",answer,Output,GPT-4o\n0,x,y,z\n"), ["output"])
    assert table.others == ("answer", "GPT-4o")
    assert next(iter(table)).get("output") == "y"


def test_json_keeps_empty_text_and_late_keys(saved):
    path = saved("a.jsonl", '{"output": ""}\n{"output": NaN}\n{"output": {"city": "東京"}, "Reference": 7}\n')
    table = read_rows(path, ["output"], ["expected"])
    assert table.columns == ("output", "expected")
    assert [(row.text("output"), row.text("expected")) for row in table] == [
        ("", None),
        (None, None),
        ('{"city": "東京"}', "7"),
    ]


def test_one_object_with_a_list_of_messages_is_one_row(saved):
    path = saved("a.json", json.dumps({"id": "c", "messages": [{"id": 1, "role": "user"}]}, indent=1))
    assert [row.text("id") for row in read_rows(path, ["messages"], ["id"])] == ["c"]


def test_workbook_with_a_title_merged_prompts_and_notes(workbook):
    rows = [["Report"], [], ["Prompt", "Model", "Answer"], ["q", "v1", 7.0, "note"], [None, "v2", 0]]
    path = workbook(merge="A4:A5", Notes=[["Read me"]], Data=rows)
    assert cells(path) == [["q", "v1", "7"], ["q", "v2", "0"]]
    assert [row.number for row in read_rows(path, NAMES)] == [4, 5]


@pytest.mark.parametrize(("cell", "reach"), [("Z1048576", "1,048,576 and column Z"), ("XFD900", "900 and column XFD")])
def test_a_far_stray_cell_is_refused_before_the_sheet_is_laid_out(workbook, monkeypatch, cell, reach):
    path = workbook(Data=[NAMES, *ROWS])
    book = openpyxl.load_workbook(path)
    book.active[cell].number_format = "0.0"
    book.active["Z5000"] = "A note nearby."
    book.save(path)
    assert len(cells(path)) == len(ROWS)
    book.active[cell] = "x"
    del book.active["Z5000"]
    book.save(path)
    monkeypatch.setattr("python_calamine.CalamineWorkbook", None)
    with pytest.raises(InputError, match=f"reaches row {reach}, but is nearly all empty"):
        cells(path)


def test_an_open_document_is_refused_for_a_far_cell_only_if_that_holds_something(tmp_path, monkeypatch):
    filled = '<table:table-cell office:value-type="string"><text:p>output</text:p></table:table-cell>'
    gap = '<table:table-cell table:number-columns-repeated="25"/>'

    def save(last):
        rows = [(2, filled), (1_048_573, gap), (1, gap + last)]
        table = "".join(f'<table:table-row table:number-rows-repeated="{n}">{row}</table:table-row>' for n, row in rows)
        with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
            book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            book.writestr("content.xml", f'<table:table table:name="Data">{table}</table:table>')
        return tmp_path / "a.ods"

    assert cells(save("<table:table-cell/>"), ["output"]) == [["output"]]
    with pytest.raises(InputError, match="merged down a column"):
        cells(save('<table:table-cell table:number-rows-spanned="2"/>'))
    monkeypatch.setattr("python_calamine.CalamineWorkbook", None)
    with pytest.raises(InputError, match="reaches row 1,048,576 and column Z"):
        cells(save(filled))


def test_a_workbook_with_a_damaged_sheet_is_refused(workbook):
    path = workbook(Data=[NAMES, *ROWS])
    data = path.read_bytes()
    start = data.index(b"sheet2.xml") + len("sheet2.xml")
    path.write_bytes(data[:start] + b"\xff" * 20 + data[start + 20 :])
    with pytest.raises(InputError, match="cannot be opened as a workbook"):
        cells(path)


def test_a_lazy_frame_is_collected_once():
    polars = pytest.importorskip("polars")
    seen = []
    query = polars.LazyFrame(ROWS, NAMES, orient="row").map_batches(lambda frame: seen.append(1) or frame)
    assert cells(query) == ROWS and len(seen) == 1
    assert score_file(polars.LazyFrame({"output": ["a"], "expected": ["a"]}), "exact_match").scored == 1


def test_workbook_errors_and_rival_sheets_are_refused(workbook):
    with pytest.raises(InputError, match="row 2: output holds the error #N/A"):
        cells(workbook(Data=[NAMES, ["q", "m", "#N/A"]]))
    with pytest.raises(InputError, match="sheets 'New' and 'Old'"):
        cells(workbook(Old=[NAMES, *ROWS], New=[NAMES, *ROWS]))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "\n", "a.csv is empty"),
        ("a.json", "", "a.json is empty"),
        ("a.csv", "```csv\nprompt,model,output\nq,m,x\n```", "Markdown fence"),
        ("a.json", "// Answers\n[]", "starts with a comment"),
        ("a.json", "[]", "a.json has no rows"),
        ("a.csv", "prompt,model,output\n", "header but no rows"),
        ("a.csv", "Title\nprompt;model;txt\nq;m;x", "row 2: there is no 'output' column.*'txt'"),
        ("a.csv", "prompt,model,answer,response\n", "'answer' and 'response' could each be"),
        ("a.csv", "instruction,input,model,output\n", "'instruction' and 'input' could each be"),
        ("a.csv", "prompt,model,output,Model\n", "'model' and 'Model' have the same name"),
        ("a.csv", "prompt,model,output\nq,m,x\nq,m,a,b\n", "row 3: it has 4 cells, but the header has 3"),
        ("a.csv", "prompt,model,output\nq,m\n", "row 2: it has 2 cells"),
        ("a.csv", 'prompt,model,output\nq,m,"x\nq,n,y\n', "row 2: a quoted cell does not end"),
        ("a.jsonl", LINES + '{"prompt": "cut', "row 3: not valid JSON"),
        ("a.jsonl", LINES + "[1]", "row 3: expected an object"),
        ("a.json", "[" * 10_000, f"limit of {objects.MAX_NESTING} levels"),
        ("a.json", json.dumps({"old": OBJECTS, "new": OBJECTS}), "'old' and 'new' could each hold"),
        ("a.json", json.dumps({name: ["x"] for name in NAMES}), "an array for each column"),
        ("a.xlsx", "not a workbook", "cannot be opened as a workbook"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_files_are_refused_with_the_cause(saved, name, text, message):
    with pytest.raises(InputError, match=message):
        cells(saved(name, text))


def test_missing_huge_and_overlong_files_are_refused(saved, tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: No such file"):
        read_rows(tmp_path / "gone.csv")
    with pytest.raises(InputError, match="is a folder"):
        read_rows(tmp_path)
    with pytest.raises(InputError, match="line 2: it is longer than the limit"):
        read_rows(saved("a.csv", "output\n" + "x" * (MAX_ROW_CHARACTERS + 1)))
    with (tmp_path / "sparse.csv").open("wb") as file:
        file.truncate(MAX_STREAMED_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 4,000 MB"):
        read_rows(tmp_path / "sparse.csv")


def test_csv_streams(saved):
    table = read_rows(saved("a.csv", delimited(rows=[["q", "m", "x" * 1000]] * 3000)), NAMES)
    tracemalloc.start()
    assert sum(1 for _ in table) == 3000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300_000


@pytest.fixture
def cell(saved):
    return lambda value: next(iter(read_rows(saved("a.jsonl", json.dumps({"x": value})), ["x"])))


def test_numbers(cell):
    assert [cell(each).number_in("x") for each in ("0,5", " 7 ", 3, "0,125", "1e-2", "")] == [
        *(0.5, 7, 3, 0.125, 0.01, None)
    ]
    for bad in ("1,234", "n/a", "inf", "1e999", True):
        with pytest.raises(InputError, match=r"a\.jsonl, row 1: x is"):
            cell(bad).number_in("x")


def test_structures(cell):
    assert cell('["a", "b"]').structured("x") == ["a", "b"]
    assert cell("[1] is a citation").structured("x") == "[1] is a citation"


def test_labels(cell):
    spellings = ("A", " b", "model_a", "Model B", "draw", "tie (bothbad)", " ")
    assert [read_winner(cell(each), "x") for each in spellings] == ["a", "b", "a", "b", "tie", "tie", None]
    spellings = ("Yes", "PASS", 1, True, 0.0, "no", None)
    assert [read_flag(cell(each), "x") for each in spellings] == [True] * 4 + [False, False, None]
    with pytest.raises(InputError, match="Write a, b or tie"):
        read_winner(cell(1), "x")
    with pytest.raises(InputError, match="Write yes or no"):
        read_flag(cell(-1), "x")


def test_a_row_has_the_number_that_a_spreadsheet_gives_it(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text('"A title\non two lines"\n\nid,output\n1,"a\nb\nc"\n\n2,"d\ne"\n')
    assert [row.number for row in read_rows(path, ["id", "output"])] == [4, 6]
    path.write_text(path.read_text() + "3,f,g\n")
    with pytest.raises(InputError, match="row 7: it has 3 cells"):
        list(read_rows(path, ["id", "output"]))
