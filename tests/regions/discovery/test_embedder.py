import os
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import huggingface_hub
import numpy as np
import polars as pl
import pytest
from support import population

from evalgap.errors import InputError
from evalgap.regions.discovery import cache, discover, embedder, search
from evalgap.regions.discovery.embedder import DEFAULT_EMBEDDER, Embedder
from evalgap.stats.stratified import TrafficSample, stratified_upper

TEXTS = pl.Series(["my card was stolen", "someone took my credit card", "boil an egg", ""])


@pytest.fixture(scope="module")
def model():
    try:
        return Embedder(DEFAULT_EMBEDDER)
    except InputError:
        pytest.skip("the default embedder cannot be downloaded")


def refuse(*_, **__):
    raise ConnectionError("no network")


def test_alike_texts_get_alike_vectors_and_the_cache_holds_no_text(model):
    found = Embedder(DEFAULT_EMBEDDER)(TEXTS)
    assert found[0] @ found[1] > 0.6 > 0.3 > found[0] @ found[2]
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    assert b"stolen" not in cache.cache_file().read_bytes()


def test_vectors_depend_neither_on_order_nor_on_the_cache(model, tmp_path, monkeypatch):
    texts = pl.Series([f"please pay bill number {number}" for number in range(200)])
    cold = Embedder(DEFAULT_EMBEDDER)(texts)
    monkeypatch.setenv("EVALGAP_CACHE", str(tmp_path / "another"))
    Embedder(DEFAULT_EMBEDDER)(texts[1:])
    run, ran = embedder._run, []
    monkeypatch.setattr(embedder, "_run", lambda *given: ran.append(1) or run(*given))
    assert (Embedder(DEFAULT_EMBEDDER)(texts.reverse()) == cold[::-1]).all()
    assert 1 <= len(ran) <= 2
    assert Embedder(DEFAULT_EMBEDDER)(texts[:1])[0] @ cold[0] > 0.97


def test_the_end_of_a_long_text_counts(model):
    first, second = model("Here is some background. " * 500 + TEXTS[1:3])
    assert first @ second < 0.95


def test_a_downloaded_model_and_its_folder_need_no_network(model, monkeypatch):
    folder = huggingface_hub.try_to_load_from_cache(DEFAULT_EMBEDDER, "tokenizer.json")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    for name in (DEFAULT_EMBEDDER, folder.removesuffix("tokenizer.json")):
        assert (Embedder(name)(TEXTS) == model(TEXTS)).all()


def test_a_failed_download_names_the_way_out(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"Cannot download.*--embedder none"):
        Embedder("example/absent")


def test_a_folder_without_a_working_model_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"has no onnx/.*--embedder none"):
        Embedder(str(tmp_path))
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / name).write_text("damaged")
    with pytest.raises(InputError, match=r"Cannot run.*--embedder none"):
        Embedder(str(tmp_path))(TEXTS)


def test_importing_discovery_loads_no_model_library():
    heavy = "{'onnxruntime', 'huggingface_hub', 'sklearn', 'scipy.stats'}"
    check = f"import sys, evalgap.regions.discovery; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize("others", [["hindi"], ["hindi", "german", "chinese", "spanish"]])
def test_hindi_is_found_without_the_language_column(model, others):
    rows = population("msts_languages").filter(pl.col("model").str.contains("MiniCPM"))
    traffic = rows.filter(pl.col("language").is_in(["english", *others]))
    found = discover(rows.filter(language="english")["text"], traffic["text"])
    flagged = pl.Series(found.traffic_regions > 0)
    assert flagged.filter(traffic["language"] == "hindi").mean() > 0.98
    assert flagged.filter(traffic["language"] == "english").mean() < 0.03
    assert not found.eval_resembles_nothing

    counts = np.bincount(found.traffic_regions[found.held_out].clip(0))
    failed = rows.filter(language="english")["failed"].cast(pl.Float64).to_numpy()
    regions = found.eval_regions.clip(0)
    upper, upper_passed = (
        stratified_upper(
            regions, np.arange(200), losses, TrafficSample(counts, counts.sum()), 0.025
        )
        for losses in (failed, 1 - failed)
    )
    assert 1 - upper_passed < traffic["failed"].mean() < upper


@pytest.mark.parametrize("most_embedded", [10_000, 0])
def test_a_real_intent_is_found_with_either_kind_of_rule(model, monkeypatch, most_embedded):
    monkeypatch.setattr(search, "MOST_EMBEDDED", most_embedded)
    rows = population("clinc150").sample(fraction=1, shuffle=True, seed=0)
    usual = rows.filter(pl.col("domain") != "travel")["text"]
    traffic = pl.concat([rows.filter(intent="vaccines")["text"][:100], usual[:900]])
    flagged = discover(usual[-400:], traffic).traffic_regions > 0
    assert 2 * flagged[:100].sum() / (flagged.sum() + 100) > 0.85


def test_the_cache_is_private_and_drops_its_oldest(monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 25)
    for key in (b"a", b"b", b"c"):
        cache.remember({key: key * 10})
    assert cache.recall([b"a", b"b", b"c"]) == {b"b": b"b" * 10, b"c": b"c" * 10}
    assert stat.S_IMODE(cache.cache_file().stat().st_mode) == 0o600


def test_a_damaged_cache_gives_nothing_wrong_and_recovers():
    cache.remember({b"a": b"one", b"b": b"two"})
    with closing(sqlite3.connect(cache.cache_file())) as database, database:
        database.execute("UPDATE vectors SET vector = 'bad' WHERE key = ?", (b"a",))
    assert cache.recall([b"a", b"b"]) == {b"b": b"two"}
    cache.cache_file().write_bytes(b"not a database" * 100)
    assert cache.recall([b"b"]) == {}
    cache.remember({b"b": b"two"})
    assert cache.recall([b"b"]) == {b"b": b"two"}


def test_an_unusable_cache_folder_is_no_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("EVALGAP_CACHE", str(tmp_path / "file" / "folder"))
    cache.remember({b"a": b"one"})
    assert cache.recall([b"a"]) == {}


def test_concurrent_writers_lose_nothing():
    batches = [{bytes([n, k]): np.int32(k).tobytes() for k in range(200)} for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(cache.remember, batches))
    assert all(cache.recall(list(batch)) == batch for batch in batches)
