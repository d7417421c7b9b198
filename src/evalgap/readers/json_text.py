"""JSON as real programs write it, parsed within limits."""

import re
from typing import Any

import msgspec
import numpy as np

from evalgap.errors import InputError
from evalgap.readers.sources import MIB

MOST_RECORD_BYTES = 1024 * MIB
MOST_NESTING = 100

_STRING_OR_CONSTANT = re.compile(rb'("[^"\\]*+(?:\\.[^"\\]*+)*+"?)|NaN|-?Infinity', re.DOTALL)
# Whole pairs and escaped backslashes are matched so as to be passed over.
_SURROGATE = re.compile(rb"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F]..))")
# Quick tests for whether the two slower patterns above have anything to do.
_CONSTANTS = [re.compile(word + rb"\s*[,}\]]") for word in (b"NaN", b"Infinity")]
_LONE_HALF = re.compile(
    rb"\\u[dD](?:[89abAB]..(?!\\u[dD][c-fC-F])|[c-fC-F](?<![^\\]\\u[dD][89abAB]..\\u..))"
)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_ANYTHING = msgspec.json.Decoder()


def parse(data: bytes, place: str, decoder: msgspec.json.Decoder[Any] = _ANYTHING) -> Any:
    """One JSON value. A decoder with a type skips the fields that the type lacks."""
    check_nesting(data, place)
    try:
        try:
            return decoder.decode(data)
        except msgspec.DecodeError:
            return decoder.decode(mended(data))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise not_json(place, str(error)) from None


def embedded(value: Any) -> Any:
    """What a string holds, if that is JSON. Some exports encode a value twice."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"{', '"[', '"\\"')):
        try:
            value = parse(value.encode(), "")
        except InputError:
            break
    return value


def encoded(value: Any) -> str:
    return msgspec.json.encode(value, enc_hook=str).decode()


def mended(data: bytes) -> bytes:
    """With null for Python's NaN and Infinity, and U+FFFD for half of a surrogate pair."""
    if any(constant.search(data) for constant in _CONSTANTS):
        data = _STRING_OR_CONSTANT.sub(lambda found: found[1] or b"null", data)
    if _LONE_HALF.search(data):
        data = _SURROGATE.sub(lambda found: rb"\ufffd" if found[1] else found[0], data)
    return data


def needs_mending(data: bytes) -> bool:
    return any(holds(data, sign) for sign in (b"NaN", b"Inf", b"\\u")) and mended(data) != data


def holds(data: bytes, word: bytes) -> bool:
    """`word in data`, several times faster on large blocks."""
    codes = np.frombuffer(data, np.uint8)
    first, second = word[:2]
    may_hold = ((codes[:-1] == first) & (codes[1:] == second)).any()
    return bool(may_hold) and word in data


def check_size(size: int, place: str) -> None:
    if size > MOST_RECORD_BYTES:
        raise InputError(
            f"{place}: one JSON value is over {MOST_RECORD_BYTES // MIB:,} MiB. Write one record "
            "on each line or, for an Inspect log, use the .eval format."
        )


def check_nesting(data: bytes, place: str) -> None:
    """Parsers recurse, and Polars' takes the process with it when the stack runs out."""
    if len(data) <= MOST_NESTING or data.count(b"{") + data.count(b"[") <= MOST_NESTING:
        return
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    depth, in_string = 0, False
    for start in range(0, len(structure), MIB):
        marks = np.frombuffer(structure[start : start + MIB], np.uint8)
        quoted = np.logical_xor.accumulate(marks == ord('"')) ^ in_string
        depths = depth + np.cumsum(_STEPS[marks] * ~quoted)
        if depths.max() > MOST_NESTING:
            raise InputError(
                f"{place}: JSON is nested more than {MOST_NESTING} levels deep. Flatten or remove "
                "that field."
            )
        depth, in_string = depths[-1], quoted[-1]


def not_json(place: str, cause: str) -> InputError:
    return InputError(
        f"{place}: not one whole JSON object ({cause}). Mend it or, if the file was cut short, "
        "copy it again."
    )
