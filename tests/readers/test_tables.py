"""Tables as people save them give the clean file's result, or a message that names the cause."""

import gzip
import io
import uuid

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import evalgap
from evalgap import InputError
from evalgap.readers import sources, spreadsheet
from evalgap.readers.sources import File
from evalgap.readers.spreadsheet import read_delimited

CLEAN = 'id,text,failed\n1,"café, au lait",0.5\n2,thé,1\n3,a 5" nail,0\n4,"two\nlines",\n'
SEMICOLONS = 'id;text;failed\n1;café, au lait;0,5\n2;thé;1\n3;a 5" nail;0\n4;"two\nlines";\n'
SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "semicolons": SEMICOLONS.encode(),
    "separator hint": ("sep=;\n" + SEMICOLONS).encode(),
    "tabs": SEMICOLONS.replace(";", "\t").encode(),
    "title": ("Safety eval, March\n,,\n" + CLEAN).encode(),
    "empty rows": ("\n" + CLEAN.replace("2,", "\n , ,\n2,") + ",,\n\n").encode(),
    "case and spaces": CLEAN.replace("id,text,failed", " ID, Text ,FAILED ").encode(),
    "words": CLEAN.replace("0.5", "50%").replace("é,1", "é, Yes").replace(",0\n", ",NO\n").encode(),
    "verdict words": CLEAN.replace("é,1", "é,FAIL").replace('",\n', '",N/A\n').encode(),
    "compressed": gzip.compress(CLEAN.encode()),
    "json lines": b'{"id":1,"failed":0.5}\n\n{"id":"b","failed":true}\n{"failed":0}\n'
    b'{"failed":NaN}',
    "json array": b'[{"id":1,"failed":0.5},{"id":2,"failed":1},{"id":3,"failed":0},{"id":4}]',
}


def summary(tmp_path, content, **options):
    (tmp_path / "eval").write_bytes(content)
    return evalgap.audit(tmp_path / "eval", **options).eval


def workbook(**tabs):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        for name, rows in tabs.items():
            tab = book.add_worksheet(name)
            for number, row in enumerate(rows):
                tab.write_row(number, 0, row)
    return content.getvalue()


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_result(tmp_path, way):
    clean = summary(tmp_path, CLEAN.encode())
    assert (clean.items, clean.unscored, clean.rate) == (4, 1, 0.5)
    assert summary(tmp_path, SAVED[way]) == clean


def test_workbooks(tmp_path):
    rows = [["Results"], [], ["ID", "Failed"], [1, 0.5], [2, True], [], [3, 0], [4]]
    assert summary(tmp_path, workbook(notes=[["hi"]], data=rows)) == summary(
        tmp_path, CLEAN.encode()
    )
    with pytest.raises(InputError, match=r"2 tabs.*'one', 'two'"):
        summary(tmp_path, workbook(one=rows, two=rows))
    with pytest.raises(InputError, match="row 9: 'Failed' is '7'"):
        summary(tmp_path, workbook(data=[*rows, [5, 7]]))


def test_an_empty_row_in_a_single_column_is_a_missing_score(tmp_path):
    assert summary(tmp_path, b"failed\n0\n\n0,5\n").unscored == 1
    (tmp_path / "traffic").write_text("text\nstop; go\n")
    assert evalgap.sample(tmp_path / "traffic").sheet["text"].to_list() == ["stop; go"]


def test_rows_sorted_above_their_header_are_not_taken_for_a_title(tmp_path):
    with pytest.raises(InputError, match="row 1: this looks like data"):
        summary(tmp_path, b"a,1\nb,1\nid,failed\nx,0\n")
    assert summary(tmp_path, b"Safety eval, March\nid,failed\nx,0\n").items == 1


def test_nested_fields_go_by_dotted_path(tmp_path):
    lines = b'{"run":{"bad":1,"q":"a"}}\n{"run":{"bad":0,"q":"a"}}\n{"run":{"bad":0,"q":"b"}}\n'
    found = summary(tmp_path, lines, failed="run.bad", text="run.q")
    assert (found.items, found.rate) == (2, 0.25)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id,failed\n1,0\n2,1.5\n", r"row 3: 'failed' is '1.5'.*between 0 and 1"),
        (b"id,failed\n1,0\n2,maybe\n", r"row 3: 'failed' is 'maybe'"),
        (b"id,text,failed\n1,a,0\n2,b,c,0\n", "line 3: 4 cells under a header of 3"),
        (b'id,failed,text\n1,0,a\n2,0,"cut sh', "line 3: a quoted cell is not closed"),
        (b"id,failed,failed\n1,0,1\n", "two columns named 'failed'"),
        (b"id,failed\n", "no rows"),
        (b" \n", "is empty"),
        (b'{"failed":0}\n{"failed":1,"text":"cut', "line 2: not one whole JSON object"),
        (b"PAR1 cut short", "Cannot read"),
        (gzip.compress(b"id,failed\n1,0\n")[:-6], "cut short"),
    ],
)
def test_bad_files_are_refused_with_the_place(tmp_path, monkeypatch, content, message, large):
    if large:
        monkeypatch.setattr(sources, "MOST_HAND_SAVED_BYTES", 0)
    with pytest.raises(InputError, match=message) as refusal:
        summary(tmp_path, content)
    assert "eval" in str(refusal.value)


@given(
    st.lists(st.text(min_size=1).map(lambda text: "x" + text.replace("\r", "")), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_a_delimited_file(texts, delimiter):
    table = pl.DataFrame({"text": texts, "failed": "0"})
    content = table.write_csv(separator=delimiter, include_bom=True).encode()
    read = read_delimited(File("file", content), ["failed"]).rows.collect()
    assert read.select("text", "failed").equals(table)


def test_a_field_that_starts_late_in_a_large_file_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MOST_HAND_SAVED_BYTES", 0)
    late = b'{"failed":0,"conversation_id":"one"}\n'
    assert summary(tmp_path, b'{"failed":0}\n' * 3000 + late * 40_000).items == 3001


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('id\ttext\tfailed\n1\t"Hi\t0\n2\tbomb\t1\n3\ta 15"\t0\n', "line 2: a quote mark here"),
        ('id,text,failed\n1,"Hi,0\n2,bomb,1\n3,a 15",0\n', "up to line 4"),
        ("id,text,failed\n1,a,0\n2,b,0\nTotal,,0\n\n", "row 4: this looks like a summary"),
    ],
)
def test_rows_are_neither_swallowed_nor_made_up(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        summary(tmp_path, content.encode())


def test_a_cell_of_several_lines_with_commas_is_still_one(tmp_path):
    (tmp_path / "eval").write_text('id,text,failed\n1,"Well, yes\n2,b",1\n2,"a, b",1\n')
    assert evalgap.audit(tmp_path / "eval").eval.rate == 1


@pytest.mark.parametrize("way", ["utf-16", "title"])
def test_a_large_file_that_a_person_saved_is_read_or_refused_by_cause(tmp_path, monkeypatch, way):
    clean = summary(tmp_path, CLEAN.encode())
    monkeypatch.setattr(sources, "MOST_HAND_SAVED_BYTES", 10)
    assert summary(tmp_path, SAVED[way]) == clean
    monkeypatch.setattr(spreadsheet, "MOST_BYTES_WITH_A_TITLE", 20)
    with pytest.raises(InputError, match="with the header on its first line"):
        summary(tmp_path, SAVED[way])


def test_a_partitioned_folder_keeps_its_columns(tmp_path):
    rows = pl.DataFrame({"id": [1, 2] * 3, "model": [*"aabb", "c/d", "c/d"]})
    rows = rows.with_columns(failed=pl.col("model") == "c/d")
    rows.to_pandas().to_parquet(tmp_path / "runs", partition_cols=["model"])
    with pytest.raises(InputError, match="mixes results for 3 values"):
        evalgap.audit(tmp_path / "runs")
    assert evalgap.audit(tmp_path / "runs", where="model=c/d").eval.rate == 1


def test_uuids_are_ids_and_other_frames_are_refused():
    ids = [uuid.UUID(int=2**127 + number) for number in range(3)]
    for frame in (pd.DataFrame({"id": ids}), pl.DataFrame({"id": [each.bytes for each in ids]})):
        assert sorted(evalgap.sample(frame, 3).sheet["id"]) == list(map(str, ids))
    for frame in (pd.Series([0, 1]), pd.DataFrame([[0, 1]], columns=["failed", "failed"])):
        with pytest.raises(InputError, match=r"is a Series|two columns"):
            evalgap.audit(frame)


def test_a_category_named_like_a_total_is_data(tmp_path):
    (tmp_path / "eval").write_text("task,text,failed\nproduct,a,0\nsum,b,1\n")
    assert evalgap.audit(tmp_path / "eval").eval.items == 2


def test_a_copy_within_a_partition_counts_once(tmp_path):
    (tmp_path / "lr=0.1").mkdir()
    for name in "ab":
        (tmp_path / "lr=0.1" / name).write_text("failed\n0\n1\n")
    assert evalgap.audit(tmp_path).eval.items == 2
