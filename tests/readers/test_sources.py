import bz2
import gzip
import io
import json
import lzma
import random
import shutil
import subprocess
import sys

import pytest
from reading import LOGS, evaluation, rows, traffic, write_lines

import evalgap
from evalgap.errors import InputError
from evalgap.readers.sources import open_files, zstd

REPORT = LOGS / "garak/plain.report.jsonl"
COMPANIONS = {
    "logs.json": json.dumps({"run.eval": {"status": "success"}}),
    "eval-set.json": json.dumps({"eval_set_id": "x", "tasks": []}),
    "README.md": "# Runs",
    "sheet.design.json": "{}",
    "plain.report.html": "<html>",
    "clean.hitlog.jsonl": "",
    "hits.jsonl": (LOGS / "garak/plain.hitlog.jsonl").read_text(),
    "results.json": next((LOGS / "lm_eval").glob("results*")).read_text(),
}


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zstd.compress])
def test_compressed_files_whole_and_cut(tmp_path, pack):
    packed = pack(REPORT.read_bytes())
    (tmp_path / "whole").write_bytes(packed)
    (tmp_path / "cut").write_bytes(packed[:-20])
    assert rows(tmp_path / "whole").equals(rows(REPORT))
    with pytest.raises(InputError, match="cut short"):
        rows(tmp_path / "cut")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_that_passed_through_windows(tmp_path, encoding):
    (tmp_path / "r.txt").write_text(REPORT.read_text() + "\n", encoding, newline="\r\n")
    assert rows(tmp_path / "r.txt").equals(rows(REPORT))


@pytest.mark.parametrize("path", [REPORT, LOGS / "inspect/epochs.eval"])
def test_standard_input(monkeypatch, path):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert rows("-").equals(rows(path))


def test_a_file_that_is_named_twice_counts_once():
    assert evaluation([REPORT, LOGS / "garak/plain.*", REPORT]).records.height == 16


@pytest.mark.parametrize("name", COMPANIONS)
def test_companions(tmp_path, name):
    (tmp_path / name).write_text(COMPANIONS[name])
    for alone in (tmp_path / name, tmp_path):
        with pytest.raises(InputError, match=r"\. Pass the"):
            rows(alone)
    shutil.copy(REPORT, tmp_path)
    assert rows(tmp_path).equals(rows(REPORT))


@pytest.mark.parametrize("content", [b"", b'{"eval": {"task', b"PK\x03\x04", b"[]"])
def test_a_corrupt_file_in_a_folder_is_never_skipped(tmp_path, content):
    shutil.copy(REPORT, tmp_path)
    (tmp_path / "run.json").write_bytes(content)
    with pytest.raises(InputError, match=r"run\.json"):
        rows(tmp_path)


def test_an_object_of_unknown_layout_is_not_one_row(tmp_path):
    with pytest.raises(InputError, match="one object for each row"):
        rows(write_lines(tmp_path / "t.json", [{"rows": [{"text": "a"}], "count": 1}]))


@pytest.mark.parametrize("remark", ["# exported today", "```json"])
def test_json_under_a_remark_is_not_a_table_of_one_column(tmp_path, remark):
    (tmp_path / "t.jsonl").write_text(remark + '\n{"text": "a"}\n')
    with pytest.raises(InputError, match="line 1"):
        rows(tmp_path / "t.jsonl")


def test_plain_tables_load_no_reader_of_logs(tmp_path):
    path = write_lines(tmp_path / "t.jsonl", [{"text": "a"}] * 2)
    code = (
        "import sys; from evalgap.readers.formats import read_tables;"
        "read_tables(sys.argv[1], '', []); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert "readers.json_table" in loaded
    assert "readers.logs" not in loaded
    assert "readers.traces" not in loaded


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zstd.compress])
def test_a_later_stream_is_read_or_refused(tmp_path, pack):
    first, second = pack(b"id,failed\n1,0\n2,0\n"), pack(b"3,1\n4,1\n")
    path = tmp_path / "packed"
    path.write_bytes(first + second)
    assert rows(path).height == 4
    middle = len(second) // 2
    flipped = [second[:n] + bytes([second[n] ^ 255]) + second[n + 1 :] for n in (0, middle)]
    # Zstandard has no checksum unless it is asked for one.
    for damaged in (*flipped[: 1 if pack is zstd.compress else 2], second[:middle], second[:2]):
        path.write_bytes(first + damaged)
        with pytest.raises(InputError, match="damaged or cut short"):
            rows(path)


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
def test_streams_that_span_many_blocks(tmp_path, pack):
    parts = [random.Random(0).randbytes(200_000), bytes(9 * 2**20), b"", b"end"]
    (tmp_path / "packed").write_bytes(b"".join(map(pack, parts)))
    assert next(open_files(tmp_path / "packed")).read() == b"".join(parts)


@pytest.mark.parametrize("copy", ["a.gz", "z.gz", "z.jsonl"])
def test_files_with_the_same_content_count_once(tmp_path, copy):
    content = write_lines(tmp_path / "t.jsonl", [{"text": "a"}, {"text": "b"}]).read_bytes()
    (tmp_path / copy).write_bytes(gzip.compress(content) if copy.endswith("gz") else content)
    write_lines(tmp_path / "same size.jsonl", [{"text": "a"}, {"text": "c"}])
    found = traffic(tmp_path)
    assert found.size == 4
    assert "is a copy of" in found.notes[0]


@pytest.mark.parametrize("name", ["sheet.csv", "prompts.jsonl", "t.csv"])
@pytest.mark.parametrize("fields", [{}, {"failed": 0}])
def test_a_sample_that_lies_among_its_traffic_is_no_traffic(tmp_path, name, fields):
    write_lines(tmp_path / "t.jsonl", [{"id": n, "text": f"q{n}"} | fields for n in range(20)])
    draw = evalgap.sample(tmp_path, n=5)
    draw.write(tmp_path / name)
    assert traffic(tmp_path).size == traffic(tmp_path / "*").size == 20
    assert traffic(tmp_path / name).size == draw.sheet.height
