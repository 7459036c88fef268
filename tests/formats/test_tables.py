import datetime
import re
import zipfile

import openpyxl
import pandas as pd
import pytest

from turnlab import TurnlabError
from turnlab.formats import (
    cells,
    read_calls,
    read_pauses,
    read_scores,
    read_segments,
    read_table,
    read_words,
    source,
)

ROWS = [["007", 0.5, 2.25, "Zoë, hi"], ["NA", 62.5, 64.0, ""]]
CLEAN = 'speaker,start,end,text\n007,0.5,2.25,"Zoë, hi"\nNA,62.5,64,\n'


@pytest.fixture
def write(tmp_path):
    def write(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        'Calls, week 3\n,,,\n\n Speaker ,START,End,Text,\n007,0.5,2.25,"Zoë, hi",\n,,,\nNA,62.5,64\n',
        "sep=;\nspeaker;start;end;text\n007;0,5;2,25;Zoë, hi\nNA;62,5;64;\n",
        "speaker|start|end|text\nNA|00:01:02,5|1:04|\n007|0:00.5|0:02.25|Zoë, hi\n",
        "Role\tStart (ms)\tendTimeMs\ttranscript\n007\t500\t2250\tZoë, hi\nNA\t62500\t64000\t\n",
        'speaker,start,end,text\n007,500 ms,2.25s,"Zoe\u0308, hi"\nspeaker,start,end,text\nNA,6.25e1,64,\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(write, text):
    frame = read_segments(write(text))
    assert list(frame.columns) == ["speaker", "start", "end", "text"]
    assert frame.to_numpy().tolist() == ROWS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_of_spreadsheets(write, encoding):
    assert read_segments(write(CLEAN, encoding=encoding)).to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("said", "encoding"),
    [("“yes”", "cp1252"), ("Привет как дела", "cp1251"), ("hi", "utf-16-le"), ("\x1b[1mZoë\x1b[0m", "utf-8")],
)
def test_the_encoding_is_found(write, said, encoding):
    frame = read_segments(write(f"start,end,text\n1,2,{said}\n", encoding=encoding))
    assert list(frame.text) == [said]
    assert any("UTF-8" in note for note in frame.attrs["notes"]) == ("cp" in encoding)


@pytest.mark.parametrize("text", ["start;end;Note, if any\n1,5;2,5;a\n", "start,end,a;b\n1.5,2.5,x\n"])
def test_a_title_may_hold_another_delimiter(write, text):
    assert list(read_segments(write(text)).end) == [2.5]


def test_typed_formats(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["Speaker", "Start", "End", "Text"])
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_json(tmp_path / "a.json", orient="records")
    for path in tmp_path.iterdir():
        assert read_segments(path).to_numpy().tolist() == ROWS


def test_workbook_with_a_cover_sheet_and_clock_cells(tmp_path):
    rows = [["Week 3"], ["start", "end", "speaker"], [datetime.time(0, 1, 2, 500_000), 64, 7], [70, 71]]
    frame = read_segments(workbook(tmp_path / "a.xlsx", cover=[["About"]], labels=rows))
    assert frame.to_numpy().tolist() == [["7", 62.5, 64, ""], ["", 70, 71, ""]]
    assert any(re.search(r"\b1 title.*row 2\b", note) for note in frame.attrs["notes"])
    with pytest.raises(TurnlabError, match=r"b\.xlsx.*'a', 'b'"):
        read_segments(workbook(tmp_path / "b.xlsx", a=rows, b=rows))


def test_the_index_is_the_row_in_the_file(write):
    path = write('Title\n\nID,Cost,My Note\n1,2,"two\nlines"\n\n2,,\n')
    table = read_table(path, required=["key"], numeric=["cost"], aliases={"key": ["id"]})
    assert list(table.index) == [4, 7]
    assert table.loc[4].to_dict() == {"key": "1", "cost": 2.0, "my_note": "two\nlines"}
    assert table.loc[7].isna().tolist() == [False, True, True]


def test_quote_marks_in_unquoted_tsv_swallow_no_rows(write):
    frame = read_segments(write('start\tend\ttext\n0\t1\t"Well\n1\t2\tno"\n', "a.tsv"))
    assert list(frame.text) == ['"Well', 'no"']


def test_words_durations_files_and_extra_columns(write):
    path = write("file,word,start,duration,mood\ncalls/a.wav,hi,0.1,0.2,calm\n")
    row = read_words(path).iloc[0]
    assert (row.text, row.end, row.call_id, row.mood) == ("hi", 0.3, "a", "calm")
    assert read_words(write(CLEAN)).empty


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("start;end\n1,250;3,500\n", [3.5]),
        ("start;end\n0.250;3.500\n", [3.5]),
        ("start;end\n1.201,5;1.203,25\n", [1203.25]),
        ('start,end\n"1,201.5","1,203.25"\n', [1203.25]),
    ],
)
def test_marks_that_the_file_settles(write, text, ends):
    assert list(read_segments(write(text)).end) == ends


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "file.*empty"),
        ("PK\3\4\0\0", "bytes.*UTF-8"),
        ("speaker,begin\na,1\n", r"column end\."),
        ("start,end,End\n1,2,3\n", "column.*'end'.*Rename"),
        ("start,end\n1,2\n\n5,4\n", r"before.*row 4 .*end=4\.0"),
        ("start,end\n-1,2\n", "negative.*row 2 .*start=-1"),
        ("start,end\n1,\n", "end.*empty: row 2"),
        ("start,end\n1,soon\n", r"number: row 2 \(end='soon'"),
        ("start,end\n1,0:75\n", r"number: row 2 \(end='0:75'"),
        ("start,end\n1,5,2,5\n", "row 2 has 4 cells"),
        ('start,end,text\n1,2,"open\n3,4,b\n', "row 2 .*split"),
        ("start,end\n500,2250\n", "milliseconds: row 2 .*time_unit"),
        ('start,end\n1,"1,234"\n', "cannot tell .*'1,234'"),
        ("start;end\n0,5;1.234\n", "cannot tell .*'1.234'"),
        ("start_ms;end_ms\n1.100;1.234\n", "cannot tell"),
        ("speaker,start,end\na,1,2\nb,3,4\nTotal,4,6\n", "row 4 .*total"),
        ("segment_id,start,end\ns,1,2\ns,3,4\n", "duplicate segment_id: row 2"),
    ],
)
def test_bad_tables_name_the_file_and_the_cause(write, text, message):
    with pytest.raises(TurnlabError, match=rf"table\.csv: .*{message}"):
        read_segments(write(text))


def test_time_unit_settles_long_times(write):
    path = write("start,end\n500,2250\n")
    assert [read_segments(path, time_unit=unit).end[0] for unit in ("ms", "s")] == [2.25, 2250]


def test_pauses(write):
    pauses = read_pauses(write("Pause ID;Group;duration_ms;Label;Latest\n01;NA;450;Hold;\n1;b;0;EOT;2,5\n"))
    assert pauses.fillna({"latest": -1}).to_numpy().tolist() == [
        ["01", "NA", 0.45, "hold", -1],
        ["1", "b", 0, "end", 2.5],
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("p,g,1,hold\np,g,1,end", "duplicate pause_id: row 2"),
        ("p,g,1,stop", "label: row 2 .*'stop'"),
        ("p,g,-1,end", "negative.*row 2 .*duration=-1"),
        ("p,g,450,end", "milliseconds: row 2 .*duration_ms"),
    ],
)
def test_bad_pauses(write, rows, message):
    with pytest.raises(TurnlabError, match=message):
        read_pauses(write(f"pause_id,group,duration,label\n{rows}\n"))


def test_scores_keep_every_digit(write):
    values = [0.1 + 0.2, 1 - 2**-53, 1.2345678901234567e-9]
    rows = "".join(f"p,{time},{value!r}\n" for time, value in enumerate(values))
    assert list(read_scores(write(f"pause_id,time,score\n{rows}")).score) == values
    with pytest.raises(TurnlabError, match=r"duplicate score.*row 2 \(pause_id='p', time=0"):
        read_scores(write(f"pause_id,time,score\n{rows}{rows}"))


def test_calls_are_named_by_id_or_by_file(write):
    assert list(read_calls(write("call_id\n007\n")).call_id) == ["007"]
    calls = read_calls(write("File Name;Language\nC:\\calls\\a.1.WAV;de\n"))
    assert (list(calls.call_id), list(calls.language)) == (["a.1"], ["de"])
    with pytest.raises(TurnlabError, match="duplicate call_id"):
        read_calls(write("file\na.wav\na.mp3\n"))


def test_limits(write, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_ROWS", 2)
    with pytest.raises(TurnlabError, match=r"\b3 rows.*limit.* 2\b"):
        read_segments(write(CLEAN))
    monkeypatch.setattr(cells, "MAX_UNPACKED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 2000)
    with pytest.raises(TurnlabError, match="2,000 unpacked bytes"):
        read_segments(tmp_path / "a.xlsx")
    monkeypatch.setattr(source, "MAX_BYTES", 10)
    with pytest.raises(TurnlabError, match=r"\d bytes.*limit.* 10\b"):
        read_segments(write(CLEAN))
