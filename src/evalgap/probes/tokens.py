"""Texts to token ids: chat templates and truncation."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from evalgap.errors import InputError
from evalgap.probes.file import Chat, Reading

Tokens: TypeAlias = tuple[int, ...]

_MESSAGE = "EVALGAP0MESSAGE"


def render_chat(tokenizer: Any, system: str | None) -> Chat:
    """What the model's template puts around a user's message, up to where the reply starts."""
    from jinja2 import TemplateError

    messages = [] if system is None else [{"role": "system", "content": system}]
    messages.append({"role": "user", "content": f"\t{_MESSAGE}\t"})
    try:
        rendered = tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True
        )
    except TemplateError as error:
        raise InputError(
            f"The model's chat template refuses these messages: {error}. "
            "Leave out --system, or pass --no-chat."
        ) from error
    strips = f"\t{_MESSAGE}\t" not in rendered
    around = rendered.split(_MESSAGE if strips else f"\t{_MESSAGE}\t")
    if len(around) != 2:
        raise InputError(
            "The model's chat template does not show the message exactly once. "
            "Format the texts yourself and pass --no-chat."
        )
    if system and system.strip() not in rendered:
        raise InputError("The model's chat template drops the system prompt. Leave out --system.")
    return Chat(before=around[0], after=around[1], strips=strips)


def shared_start(sequences: Sequence[Tokens]) -> int:
    first, last = min(sequences), max(sequences)
    return next((n for n, token in enumerate(first) if token != last[n]), len(first))


class Encoder:
    """Encodes texts for one reading. A long text is cut; the template around it never is."""

    def __init__(self, tokenizer: Any, reading: Reading) -> None:
        self._tokenizer = tokenizer
        self._reading = reading
        samples = self._whole(["a", "1"])
        fixed = len(self._whole([""])[0])
        self._before = min(shared_start(samples), fixed)
        self._after = min(shared_start([ids[::-1] for ids in samples]), fixed - self._before)
        # A mean that took in a long system prompt would say little but the message's length.
        self.left_out_of_mean = self._before if reading.chat else 0
        if reading.max_tokens <= fixed:
            raise InputError(
                f"The template and system prompt take {fixed:,} of the {reading.max_tokens:,} "
                "tokens allowed. Raise --max-tokens or shorten the system prompt."
            )

    def __call__(self, texts: Sequence[str]) -> tuple[list[Tokens], list[bool]]:
        """Each text's tokens, and whether it was cut."""
        whole = self._whole(texts)
        cut = [len(ids) > self._reading.max_tokens for ids in whole]
        return [self._cut(ids) if long else ids for ids, long in zip(whole, cut, strict=True)], cut

    def _whole(self, texts: Sequence[str]) -> list[Tokens]:
        chat = self._reading.chat
        if chat:
            texts = [chat.before + (t.strip() if chat.strips else t) + chat.after for t in texts]
        # A template writes its own special tokens. Adding them again would double the first.
        encoded = self._tokenizer(
            list(texts), add_special_tokens=not chat, return_attention_mask=False, verbose=False
        )
        return [tuple(ids) for ids in encoded["input_ids"]]

    def _cut(self, ids: Tokens) -> Tokens:
        limit = self._reading.max_tokens
        from_start = self._before if self._reading.pooling == "last" else limit - self._after
        return ids[:from_start] + ids[len(ids) - (limit - from_start) :]
