import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from evalgap.errors import InputError
from evalgap.probes.familiar import is_familiar
from evalgap.probes.file import load_probe

VERSION_1 = Path(__file__).with_name("probe-v1.json")
COUNTS = json.loads(VERSION_1.read_text())["calibration"]


def changed(tmp_path, **changes):
    path = tmp_path / "changed.json"
    path.write_text(json.dumps(json.loads(VERSION_1.read_text()) | changes))
    return path


def test_version_1_opens_and_keeps_its_id():
    probe = load_probe(VERSION_1)
    assert (probe.id, probe.model, probe.layer) == ("pbcc9dd0d46f", "tiny-chat", 2)
    assert (probe.calibration.sensitivity, probe.calibration.specificity) == (0.9, 0.95)
    assert probe.score([[2.0, 1.0, 4.0]]).tolist() == [0.75]


def test_version_1_still_knows_its_texts(tmp_path):
    probe = load_probe(changed(tmp_path, text_digests=["6be3b1199eb44778"]))
    texts = pl.DataFrame({"text": ["Where is my cafe\u0301  card?", "Where is my card?", None]})
    known = texts.select(is_familiar(probe.text_digests))
    assert known.to_series().to_list() == [True, False, False]


def test_saving_changes_nothing(tmp_path):
    load_probe(VERSION_1).save(tmp_path / "again.json")
    assert load_probe(tmp_path / "again.json") == load_probe(VERSION_1)


@pytest.mark.parametrize(
    "change", [{"threshold": 0.2}, {"layer": 1}, {"weights": [1, 2, 3]}, {"fingerprint": "0"}]
)
def test_id_follows_what_decides_a_flag(tmp_path, change):
    assert load_probe(changed(tmp_path, **change)).id != load_probe(VERSION_1).id


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade evalgap"),
        ({"threshold": float("nan")}, "not a probe file"),
        ({"layer": 4}, "contradicts itself"),
        (
            {"calibration": COUNTS | {"true_positives": 41}},
            "more rows are flagged",
        ),
    ],
)
def test_impossible_probes_are_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        load_probe(changed(tmp_path, **change))


@pytest.mark.parametrize("content", [b"", b"\x80\x04\x95", b"[1]", b'{"weights": '])
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(InputError, match="other is not a probe file"):
        load_probe(tmp_path / "other")


def test_opening_a_probe_imports_nothing_heavy():
    code = (
        "import sys, evalgap.probes.file, evalgap.cli.probe, evalgap.report.probe\n"
        "assert not {'torch', 'transformers', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
