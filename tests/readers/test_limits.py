import gzip
import json
import struct
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import LOGS, losses, read_lines, rows, traffic, write_lines

from evalgap.errors import InputError
from evalgap.readers import archive, json_text, sources
from evalgap.readers.rows import MOST_FIELDS

ROW = '{"text": "a", "failed": 0}\n'
CHAT = '{"messages": [{"role": "user", "content": "a"}]}\n'
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text('[]{}"\\aNI\n😀', max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a[", max_size=2), inner),
    max_leaves=8,
)
SAMPLES = [
    *("garak/plain.report.jsonl", "promptfoo/repeats.jsonl", "inspect/three.json"),
    *("traces/otlp.jsonl", "traces/litellm.jsonl", next(LOGS.glob("lm_eval/samples_say*"))),
]


@pytest.fixture(params=["small", "large"])
def table(request, tmp_path, monkeypatch):
    """Save text, to be read once as a small file and once as a large one."""
    if request.param == "large":
        monkeypatch.setattr(sources, "MOST_HAND_SAVED_BYTES", 0)

    def save(text):
        (tmp_path / "t.jsonl").write_text(text)
        return tmp_path / "t.jsonl"

    return save


def nested(depth):
    return '{"failed": 0, "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}\n"


@pytest.mark.parametrize("before", ["", ROW * 30, CHAT * 30])
@pytest.mark.parametrize("depth", [json_text.MOST_NESTING + 1, 200_000])
def test_deep_nesting_is_refused(table, before, depth):
    with pytest.raises(InputError, match="nested more than 100"):
        rows(table(before + nested(depth)))


def test_nesting_at_the_limit_and_brackets_in_text_are_read(table):
    brackets = json.dumps({"text": '\\"' + "[" * 500, "failed": 1})
    assert losses(table(ROW + nested(json_text.MOST_NESTING) + brackets)) == [0, 0, 1]


@pytest.mark.parametrize("before", ["", ROW * 30, CHAT * 30])
def test_a_long_record_is_refused(table, monkeypatch, before):
    monkeypatch.setattr(json_text, "MOST_RECORD_BYTES", 2 * sources.MIB)
    with pytest.raises(InputError, match="over 2 MiB"):
        rows(table(before + json.dumps({"text": "a" * 4 * sources.MIB})))


def test_nan_and_lone_surrogates(table):
    path = table(ROW + '{"text": "NaN \\ud83d \\ud83d\\ude00 \\\\ud83d", "failed": NaN}')
    assert losses(path) == [0, None]
    assert rows(path)["text"][1] == "NaN \ufffd 😀 \\ud83d"


@pytest.mark.parametrize("error", ["timeout", {"code": 500}, True])
def test_an_error_field_that_appears_late_still_counts(table, error):
    late = json.dumps({"failed": 0, "error": error})
    assert losses(table(ROW * 2500 + late))[-2:] == [0, None]


def test_blank_lines_are_no_rows(table):
    assert traffic(table(f"\n{ROW}\n \r\n{ROW}\n")).size == 2


@pytest.mark.parametrize("row", [ROW, CHAT])
@pytest.mark.parametrize("broken", ['{"text": "a", "fai', "7", "{}{}", '{"text": "a\n' + ROW])
def test_a_broken_line_is_named(table, row, broken):
    with pytest.raises(InputError, match="line 31"):
        rows(table(row * 30 + broken))


def test_fields_that_differ_in_every_record_are_capped(tmp_path):
    records = [json.loads(CHAT) | {f"field {n}": n} for n in range(2 * MOST_FIELDS)]
    assert rows(write_lines(tmp_path / "c.jsonl", records)).shape == (1000, MOST_FIELDS + 2)


def test_a_file_that_unpacks_too_far(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "UNPACKED_BYTES_ALWAYS_ALLOWED", sources.MIB)
    (tmp_path / "t.gz").write_bytes(gzip.compress(b" " * 9 * sources.MIB))
    with pytest.raises(InputError, match="unpacks to more than"):
        rows(tmp_path / "t.gz")


@pytest.mark.parametrize("member", ["header.json", "xl/sharedStrings.xml"])
def test_an_archive_that_unpacks_too_far_whatever_it_states(tmp_path, monkeypatch, member):
    monkeypatch.setattr(archive, "UNPACKED_BYTES_ALWAYS_ALLOWED", sources.MIB)
    path = tmp_path / "packed.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr(member, b" " * 9 * sources.MIB)
    with pytest.raises(InputError, match="unpacks to more than"):
        rows(path)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, 100)
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        rows(path)


def test_a_log_that_claims_endless_missing_samples(tmp_path):
    spec = {"task": "t", "model": "m", "dataset": {"samples": 10**12}}
    with pytest.raises(InputError, match="lacks over"):
        rows(write_lines(tmp_path / "l.json", [{"eval": spec, "status": "started"}]))


def depth_of(value):
    inner = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth_of, inner), default=0) if isinstance(value, list | dict) else 0


@given(JSON, st.integers(96, 100))
def test_parsing_agrees_with_the_standard_library(value, wraps):
    text = "[" * wraps + f"NaN, {json.dumps(value)}" + "]" * wraps
    expected = json.loads(text, parse_constant=lambda _: None)
    if depth_of(expected) > json_text.MOST_NESTING:
        with pytest.raises(InputError, match="nested"):
            json_text.parse(text.encode(), "here")
    else:
        assert json_text.parse(text.encode(), "here") == expected


@given(st.sampled_from(SAMPLES), st.floats(0.001, 0.999))
def test_a_file_cut_inside_a_record_is_refused(tmp_path_factory, name, share):
    data = (LOGS / name).read_bytes()
    cut = int(share * len(data))
    cut -= 3 * (b"\n" in data[cut - 1 : cut + 1])
    path = tmp_path_factory.getbasetemp() / "cut.json"
    path.write_bytes(data[:cut])
    with pytest.raises(InputError, match="cut short"):
        rows(path)


@settings(max_examples=300)
@given(st.sampled_from(SAMPLES), JSON, st.randoms(use_true_random=True))
def test_any_value_anywhere_gives_rows_or_a_message(tmp_path_factory, name, value, random):
    holder = records = read_lines(LOGS / name)
    while True:
        key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], list | dict)) or random.random() < 0.2:
            break
        holder = holder[key]
    holder[key] = value
    with suppress(InputError):
        assert rows(write_lines(tmp_path_factory.getbasetemp() / "odd.jsonl", records)).height
