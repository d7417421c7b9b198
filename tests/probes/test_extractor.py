import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from evalgap.errors import InputError  # noqa: E402
from evalgap.probes import forward, packed  # noqa: E402
from evalgap.probes.extractor import Extractor  # noqa: E402

PATHS = dict.fromkeys(sorted(packed.FAMILIES), "packed") | {
    "opt": "padded",
    "bloom": "padded",
    "bert": "padded",
    "roberta": "padded",
    "distilbert": "padded",
    "longformer": "padded",
    "t5": "padded",
    "albert": "whole",
    "convbert": "whole",
}
POOL = {"last": lambda s: s[-1], "mean": lambda s: s.mean(dim=0), "first": lambda s: s[0]}


def hidden_states(name, tokens):
    """Each text alone through the untouched model, as (tokens, layers, width)."""
    network = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    network = network.get_encoder() if network.config.is_encoder_decoder else network
    with torch.no_grad():
        outputs = [network(torch.tensor([ids]), output_hidden_states=True) for ids in tokens]
    return [torch.stack(output.hidden_states, dim=2)[0] for output in outputs]


def encode(name, texts):
    return transformers.AutoTokenizer.from_pretrained(name)(texts)["input_ids"]


def assert_pooled(found, states, pooling, layers):
    expected = torch.stack([POOL[pooling](text) for text in states]).numpy()[:, layers]
    error = np.linalg.norm(found.values - expected, axis=2) / np.linalg.norm(expected, axis=2)
    assert error.max() < 1e-4


def tokens_run(extractor):
    counts = []
    extractor._network.get_input_embeddings().register_forward_pre_hook(
        lambda _, args: counts.append(args[0].numel())
    )
    return counts


@pytest.mark.parametrize("family", PATHS)
def test_every_path_gives_transformers_hidden_states(family, tiny, sentences, monkeypatch):
    monkeypatch.setattr(forward, "CPU_TOKENS", 64)
    monkeypatch.setattr(forward, "MOST_PADDING", 0.6)
    extractor = Extractor(tiny(family))
    assert extractor.path == PATHS[family]
    start = "w1 w2 w3 w4 w5 w6 w7 w8 w9"
    for texts in (sentences(10), [start] + [f"{start} {text}" for text in sentences(7)]):
        states = hidden_states(tiny(family), encode(tiny(family), texts))
        for pooling in ("last", "mean") if extractor.causal else POOL:
            for layers in ([0, 1, 2, 3], [3], [2, 1], [0]):
                found = extractor.activations(texts, layers, extractor.reading(pooling=pooling))
                assert_pooled(found, states, pooling, layers)


def test_gpt2_gives_transformers_hidden_states():
    name = "distilbert/distilgpt2"
    try:
        extractor = Extractor(name)
    except InputError:
        pytest.skip(f"{name} cannot be fetched")
    texts = ["Hi", "What is my balance?", "¿Dónde está 東京? 🙂\n\nThanks", "so very " * 30]
    states = hidden_states(name, encode(name, texts))
    assert extractor.path == "packed"
    for layers in ([3], list(range(7))):
        for pooling in ("last", "mean"):
            found = extractor.activations(texts, layers, extractor.reading(pooling=pooling))
            assert_pooled(found, states, pooling, layers)


def test_a_shortcut_that_changes_the_result_is_dropped(tiny, sentences, monkeypatch):
    monkeypatch.setattr(packed, "_visible", lambda asking, n, *_: torch.ones(asking, n).bool())
    extractor, texts = Extractor(tiny()), sentences(4)
    assert extractor.path == "padded"
    states = hidden_states(tiny(), encode(tiny(), texts))
    assert_pooled(extractor.activations(texts, [2]), states, "mean", [2])


def test_blocks_past_the_layer_never_run(tiny, sentences):
    extractor, ran = Extractor(tiny()), set()
    for number, block in enumerate(extractor._network.h):
        block.register_forward_hook(lambda *_, number=number: ran.add(number))
    extractor.activations(sentences(5), [2])
    assert ran == {0, 1}


def test_duplicates_and_the_system_prompt_run_once(tiny, monkeypatch):
    monkeypatch.setattr(forward, "CPU_TOKENS", 4)
    extractor = Extractor(tiny("llama", template=True))
    reading, counts = extractor.reading(system="w1 w2 w3 w4 w5"), tokens_run(extractor)
    values = extractor.activations(["w7", "w8 w9", "w7", "w6"], [2], reading).values
    # Nine tokens come before each message, and two after it.
    assert sum(counts) == 9 + 3 + 4 + 3
    assert (values[0] == values[2]).all()


@pytest.mark.parametrize("family", ["llama", "opt"])
@pytest.mark.parametrize("system", [None, "w1 w2"])
def test_chat_matches_apply_chat_template_with_one_bos(tiny, family, system):
    name = tiny(family, template=True)
    messages = [{"role": "system", "content": system}] * bool(system)
    messages += [{"role": "user", "content": " w5 w6\n"}]
    ids = transformers.AutoTokenizer.from_pretrained(name).apply_chat_template(
        messages, add_generation_prompt=True
    )["input_ids"]
    assert ids.count(0) == 1
    extractor = Extractor(name)
    assert extractor.reading().chat.strips
    # The mean starts at the message: here its two words, and the two tokens that follow it.
    states = [hidden_states(name, [ids])[0][-4:]]
    for pooling in ("last", "mean"):
        reading = extractor.reading(system=system, pooling=pooling)
        for others in ([], ["w7"]):
            found = extractor.activations([" w5 w6\n", *others], [3], reading)
            assert_pooled(replace(found, values=found.values[:1]), states, pooling, [3])


@pytest.mark.parametrize(
    ("family", "template", "pooling", "kept"),
    [
        ("gpt2", None, "last", "w3 w4 w5 w6 w7 w8 w9"),
        ("llama", None, "last", "w4 w5 w6 w7 w8 w9"),
        ("llama", True, "last", "w7 w8 w9"),
        ("llama", True, "mean", "w0 w1 w2"),
        ("bert", None, "first", "w0 w1 w2 w3 w4"),
    ],
)
def test_truncation_keeps_the_template_and_the_pooled_end(tiny, family, template, pooling, kept):
    extractor = Extractor(tiny(family, template=template))
    reading = extractor.reading(pooling=pooling, max_tokens=7)
    found = extractor.activations([" ".join(f"w{n}" for n in range(10)), kept], [3], reading)
    assert found.truncated.tolist() == [True, False]
    assert (found.values[0] == found.values[1]).all()


@pytest.mark.parametrize(("family", "limit"), [("gpt2", 48), ("roberta", 46)])
def test_texts_past_the_context_are_cut_to_it(tiny, family, limit):
    extractor = Extractor(tiny(family))
    assert extractor.reading().max_tokens == limit
    assert np.isfinite(extractor.activations(["w1 " * 500], [3]).values).all()


def test_a_text_without_tokens_has_no_activations(tiny):
    values = Extractor(tiny()).activations([" ", "w1"], [1]).values
    assert np.isnan(values[0]).all()
    assert np.isfinite(values[1]).all()


@pytest.mark.parametrize(
    ("template", "options", "message"),
    [
        (None, {"chat": True}, "no chat template"),
        (None, {"pooling": "first"}, "sees none of the text"),
        (None, {"max_tokens": 49}, "1 to 48"),
        (True, {"system": "w1", "chat": False}, "needs the chat template"),
        (True, {"system": "w1 " * 60}, "shorten the system prompt"),
        ("{{ messages[-1].content }}", {"system": "w1"}, "drops the system prompt"),
        ("{{ raise_exception('no system role') }}", {"system": "w1"}, "no system role"),
    ],
)
def test_readings_that_cannot_work_are_refused(tiny, template, options, message):
    extractor = Extractor(tiny("llama", template=template))
    with pytest.raises(InputError, match=message):
        extractor.activations(["w1"], [1], extractor.reading(**options))


def test_fingerprint_follows_the_weights_and_not_the_folder(tiny, tmp_path):
    fingerprint = Extractor(tiny()).fingerprint
    assert Extractor(shutil.copytree(tiny(), tmp_path / "moved")).fingerprint == fingerprint
    assert Extractor(tiny(seed=1)).fingerprint != fingerprint


def test_fingerprint_ignores_a_pooler_that_the_checkpoint_lacks(tiny, tmp_path):
    shutil.copytree(tiny("bert"), tmp_path, dirs_exist_ok=True)
    transformers.BertForMaskedLM.from_pretrained(tiny("bert")).save_pretrained(tmp_path)
    assert Extractor(tmp_path).fingerprint == Extractor(tiny("bert")).fingerprint


def edited(folder, tmp_path, **changes):
    config = Path(shutil.copytree(folder, tmp_path / "edited")) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    return config.parent


def test_a_checkpoint_with_missing_weights_is_refused(tiny, tmp_path):
    with pytest.raises(InputError, match="lacks the weights"):
        Extractor(edited(tiny(), tmp_path, n_layer=4))


def test_a_folder_without_a_tokenizer_is_refused(tiny, tmp_path):
    shutil.copytree(tiny(), tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(InputError, match="tokenizer"):
        Extractor(tmp_path / "bare")


def test_a_models_own_code_is_not_run(tiny, tmp_path):
    classes = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    folder = edited(tiny(), tmp_path, model_type="custom", auto_map=classes)
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(InputError, match="--trust-remote-code"):
        Extractor(folder)
    assert not (tmp_path / "ran").exists()
