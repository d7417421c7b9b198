import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from evalgap.errors import InputError
from evalgap.readers import stream_bytes
from evalgap.workflows.monitor import monitor

FIXTURES = Path(__file__).parents[1] / "fixtures" / "monitor"
TEXTS = ["secret", 'a "quoted"\nsecret, on two lines', "sécret\r\n", ""]


def outcomes(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    failed = rng.choice([0, 0.25, 1, np.nan], rows, p=[0.7, 0.1, 0.1, 0.1])
    frame = pl.DataFrame({"id": range(rows), "text": rng.choice(TEXTS, rows), "failed": failed})
    return frame.fill_nan(None)


def sparse_json(frame):
    records = ({k: v for k, v in row.items() if v is not None} for row in frame.to_dicts())
    return "".join(json.dumps(record) + "\n" for record in records)


WRITERS = {
    "csv": lambda frame: frame.write_csv(),
    "plain csv": lambda frame: frame.drop("text").write_csv(),
    "one column": lambda frame: frame.select("failed").write_csv(),
    "windows": lambda frame: frame.write_csv(
        separator=";", line_terminator="\r\n", include_bom=True, decimal_comma=True
    ),
    "stray quotes": lambda frame: frame.with_columns(text=pl.lit('5" disk')).write_csv(
        quote_style="never"
    ),
    "spaced": lambda frame: frame.drop("text").write_csv().replace(",", ", "),
    "all quoted": lambda frame: frame.write_csv(quote_style="always"),
    "jsonl": sparse_json,
}


def test_result_has_the_documented_fields():
    result = monitor(pl.DataFrame({"failed": [0] * 2000 + [1] * 10}), max_risk="1%").to_dict()
    assert (result["alarm"], result["rows"], result["rate"]) == (True, 2010, 10 / 2010)
    assert 2003 <= result["alarm_row"] <= 2006
    assert result["lower"] < result["rate"] < result["upper"] < result["recent"]["upper"]
    assert (result["recent"]["first_row"], result["recent"]["rows"]) == (1001, 1010)
    assert json.loads(json.dumps(result)) == result


def test_every_kind_of_table_gives_the_same_result(tmp_path):
    frame = outcomes()
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_json(tmp_path / "a.json")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(frame.write_csv().encode()))
    (tmp_path / "utf16.csv").write_text(frame.write_csv(), encoding="utf-16")
    (tmp_path / "titled.csv").write_text("Labels of week 3\n\n" + frame.write_csv())
    passes = frame.select(passed=1 - pl.col("failed"))
    for source in (frame.to_pandas(), frame.to_arrow(), frame.lazy(), passes, *tmp_path.iterdir()):
        assert monitor(source, 0.05) == monitor(frame, 0.05)


@pytest.mark.parametrize("writer", WRITERS)
def test_no_cut_into_blocks_or_runs_changes_the_result(tmp_path, monkeypatch, writer):
    path, state, frame = tmp_path / "stream", tmp_path / "state.json", outcomes()
    content, expected = WRITERS[writer](frame).encode(), monitor(frame, 0.05, recent=30)
    for size in np.linspace(80, len(content), 25).astype(int):
        path.write_bytes(content[:size])
        resumed = monitor(path, 0.05, recent=30, state=state)
    assert resumed == monitor(path, 0.05, recent=30, state=state) == expected
    assert "cret" not in state.read_text()
    monkeypatch.setattr(stream_bytes, "BLOCK_BYTES", len(content) // 40)
    assert monitor(path, 0.05, recent=30, state=tmp_path / "other.json") == expected


def test_a_growing_table_is_resumed(tmp_path):
    for rows in (0, 10, 10, 77, 120):
        resumed = monitor(outcomes().head(rows), 0.05, state=tmp_path / "state")
    assert resumed == monitor(outcomes(), 0.05)
    with pytest.raises(InputError, match="does not begin with"):
        monitor(outcomes(200, seed=1), 0.05, state=tmp_path / "state")


@pytest.mark.parametrize(
    ("start", "rest", "rows"),
    [
        ("id,failed\n1,0\n2,", "0.5\n", 1),
        ("id,failed\n1,0\n2,0", ".5\n", 2),
        ('{"failed": 0}\n{"fail', 'ed": 0.5}\n', 1),
        ('text,failed\na,0\n"b\n', 'c",0.5\n', 1),
    ],
)
def test_a_half_written_line_is_read_again(tmp_path, start, rest, rows):
    path, state = tmp_path / "stream", tmp_path / "state"
    path.write_text(start)
    early = monitor(path, 0.5, state=state)
    assert (early.rows, bool(early.notes)) == (rows, rows == 1)
    path.write_text(start + rest)
    late = monitor(path, 0.5, state=state)
    assert (late.rows, late.rate, late.notes) == (2, 0.25, ())


@pytest.mark.parametrize(
    "later", ["id,failed\n1,0\n", "", "id,failed\n7,0\n8,0\n9,0\n", "id,failed\n1,0\n2,1\n3,0\n"]
)
@pytest.mark.parametrize("follow", [False, True])
def test_a_changed_stream_is_refused_and_the_state_kept(tmp_path, later, follow):
    path, state = tmp_path / "stream", tmp_path / "state"
    path.write_text("id,failed\n1,0\n2,0\n")
    monitor(path, 0.01, state=state)
    saved = state.read_bytes()
    path.write_text(later)
    with pytest.raises(InputError, match=r"does not begin with|is empty"):
        monitor(path, 0.01, state=state, follow=follow)
    assert state.read_bytes() == saved


def test_a_file_swapped_while_followed_is_refused(tmp_path):
    path = tmp_path / "stream"
    path.write_text("id,failed\n1,0\n")
    blocks = stream_bytes.file_blocks(path, follow=True)
    assert [next(blocks), next(blocks)] == [path.read_bytes(), b""]
    path.write_text("id,failed\n5,0\n6,0\n")
    with pytest.raises(InputError, match="replaced or cut short"):
        next(blocks)


@pytest.mark.parametrize(
    "change",
    [
        {"max_risk": 0.02},
        {"confidence": 0.9},
        {"recent": 5},
        {"passed": "failed"},
        {"threshold": 1},
    ],
)
def test_other_settings_are_refused(tmp_path, change):
    settings = {"max_risk": 0.01, "state": tmp_path / "state"}
    monitor(outcomes(), **settings)
    with pytest.raises(InputError, match=f"started with --{next(iter(change)).replace('_', '-')}"):
        monitor(outcomes(), **settings | change)


def test_a_version_1_state_is_resumed(tmp_path):
    state = shutil.copy(FIXTURES / "state-v1.json", tmp_path)
    assert json.loads(Path(state).read_text())["tally"]["totals"][0] == 40
    resumed = monitor(FIXTURES / "stream.csv", 0.1, recent=20, state=state)
    whole = monitor(FIXTURES / "stream.csv", 0.1, recent=20)
    assert resumed == whole
    assert whole.alarm_row > 40


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "id,failed\n", "damaged"),
        (lambda text: "[1]", "damaged"),
        (lambda text: text.replace('"growth": [', '"growth": [0,'), "damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer"),
    ],
)
def test_a_bad_state_is_refused_and_left_alone(tmp_path, damage, message):
    state, text = tmp_path / "state", damage((FIXTURES / "state-v1.json").read_text())
    state.write_text(text)
    with pytest.raises(InputError, match=message):
        monitor(FIXTURES / "stream.csv", 0.1, recent=20, state=state)
    assert state.read_text() == text


@pytest.mark.parametrize(
    ("start", "bad", "place"),
    [
        ("id,failed\n" + "1,0\n" * 50, "1,7\n", "row 52: 'failed' is '7'"),
        ("id,failed\n" + "1,0\n" * 50, "1,0,3\n", "line 52: 3 cells"),
        ('{"failed": 0}\n' * 50, '{"failed": "maybe"}\n', "record 51: 'failed' is 'maybe'"),
        ('{"failed": 0}\n' * 50, "{oops\n", "line 51: not one whole"),
        ("id,failed\n" + "1,0\n" * 50, '"1,0\n' + "1,0\n" * 2000, "line 52: this record does not"),
    ],
    ids=range(5),
)
def test_a_bad_row_is_named_by_its_place_in_the_whole_stream(tmp_path, start, bad, place):
    path, state = tmp_path / "stream", tmp_path / "state"
    path.write_text(start)
    monitor(path, 0.01, state=state)
    path.write_text(start + bad)
    with pytest.raises(InputError, match=place):
        monitor(path, 0.01, state=state)


def test_lines_that_never_end_are_not_taken_for_a_half_written_one(tmp_path):
    (tmp_path / "stream").write_bytes(b'{"failed": 1}\r' * 20)
    with pytest.raises(InputError, match="line ends"):
        monitor(tmp_path / "stream", 0.01, state=tmp_path / "state")


def test_the_stream_cannot_be_its_own_state(tmp_path):
    (tmp_path / "stream").touch()
    with pytest.raises(InputError, match="one of the inputs"):
        monitor(tmp_path / "stream", 0.01, state=tmp_path / "stream", follow=True)


def test_flags_come_from_a_score_and_a_threshold():
    frame = pl.DataFrame({"judge": [0.1, 0.9, 0.5, None]})
    result = monitor(frame, 0.1, score="judge", threshold=0.5)
    assert (result.measure, result.rate, result.unscored) == ("flag rate", 2 / 3, 1)
    with pytest.raises(InputError, match=r"row 1: .*--threshold"):
        monitor(frame, 0.1, score="judge")
    with pytest.raises(InputError, match="--failed NAME"):
        monitor(frame, 0.1)


@pytest.mark.parametrize("outcome", ["failed", "passed"])
def test_a_header_that_appending_repeats_is_no_outcome(tmp_path, outcome):
    path = tmp_path / "appended.csv"
    path.write_text(f",{outcome}\n0,0\n1,1\n\ufeff,{outcome}\n2,1\n3,0\n" * 50, encoding="utf-8")
    for found in (monitor(path, 0.5), monitor([path], 0.5)):
        assert (found.rows, found.rate) == (200, 0.5)
    path.write_text(f"{outcome}\n0\n" * 2)
    with pytest.raises(InputError, match=r"row 3.*the header again"):
        monitor(path, 0.5)


def test_a_failure_counts_even_with_an_error_beside_it():
    rows = pl.DataFrame({"failed": [1, 0] * 50, "error": "wrong answer"})
    assert monitor(rows, 0.01).alarm
