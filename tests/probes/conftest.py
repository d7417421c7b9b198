"""Tiny models with random weights, saved to folders as users save theirs."""

from functools import cache

import numpy as np
import pytest

WORDS = [f"w{number}" for number in range(40)] + ["a", "1", "user", "assistant", "system"]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %} {{ m.role }} {{ m.content | trim }} </s>{% endfor %}"
    "{% if add_generation_prompt %} assistant{% endif %}"
)
SIZES = {
    "vocab_size": 64,
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "max_position_embeddings": 48,
    "initializer_range": 0.2,
    "pad_token_id": 1,
    "bos_token_id": 0,
    "eos_token_id": 2,
}
GROUPED = {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
FAMILY_SIZES = {
    "llama": GROUPED,
    "qwen2": GROUPED,
    "qwen3": GROUPED,
    "mistral": GROUPED | {"sliding_window": 7},
    "gemma3_text": GROUPED
    | {
        "sliding_window": 7,
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    },
    "gpt_neox": {"intermediate_size": 48},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": 32},
    "bert": {"intermediate_size": 48},
    "roberta": {"intermediate_size": 48},
    "albert": {"intermediate_size": 48, "embedding_size": 16},
    "convbert": {"intermediate_size": 48, "embedding_size": 32},
    "longformer": {"intermediate_size": 48, "attention_window": 8},
    "distilbert": {"hidden_dim": 48},
    "t5": {"d_ff": 48, "d_kv": 8},
}
ENCODERS = {"bert", "roberta", "albert", "convbert", "longformer", "distilbert", "t5"}


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the folder of a model of some family."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    @cache
    def build(family="gpt2", *, seed=0, template=None):
        folder = tmp_path_factory.mktemp(family)
        vocabulary = {word: n for n, word in enumerate(["<s>", "<pad>", "</s>", "<unk>", *WORDS])}
        words = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
        words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        if family != "gpt2":
            words.post_processor = processors.TemplateProcessing(
                single="<s> $A </s>" if family in ENCODERS else "<s> $A",
                special_tokens=[("<s>", 0), ("</s>", 2)],
            )
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=words,
            bos_token="<s>",
            pad_token="<pad>",
            eos_token="</s>",
            unk_token="<unk>",
            chat_template=TEMPLATE if template is True else template,
        ).save_pretrained(folder)
        torch.manual_seed(seed)
        config = transformers.AutoConfig.for_model(family, **SIZES, **FAMILY_SIZES.get(family, {}))
        network = transformers.AutoModel.from_config(config)
        # Norms start as the identity and biases at zero, which would hide leaving one out.
        with torch.no_grad():
            for weight in network.parameters():
                weight += 0.1 * torch.randn_like(weight) * (weight.ndim == 1)
        network.save_pretrained(folder)
        return str(folder)

    return build


@pytest.fixture(scope="session")
def sentences():
    """Gives random texts in the tiny models' words."""

    def draw(count, shortest=1, longest=20, seed=0, words=slice(0, 40)):
        rng = np.random.default_rng(seed)
        lengths = rng.integers(shortest, longest + 1, count)
        return [" ".join(rng.choice(WORDS[words], length)) for length in lengths]

    return draw
