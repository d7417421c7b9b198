"""The error that users can fix, and the wording that its messages share."""

import re
from collections.abc import Iterable

_QUOTED = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1).)*\1""")


class InputError(ValueError):
    """Bad input or usage. The message names the file, the place and the fix."""


def quote(value: object, width: int = 60) -> str:
    """A user's value as it appears in a message: quoted, short, control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= width else text[: width - 1] + "…")


def quote_some(values: Iterable[object], most: int = 12) -> str:
    listed = list(values)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(quote, listed[:most])) + rest


def without_values(error: InputError, known: Iterable[str]) -> InputError:
    """With whatever it quotes hidden, unless that is `known` not to come from the data."""
    shown = set(map(quote, known))
    message = _QUOTED.sub(lambda found: found[0] if found[0] in shown else "'…'", str(error))
    hint = " Leave out --no-examples to see the values." if message != str(error) else ""
    return InputError(message + hint)


def printable(text: str) -> str:
    """Without the codes that would move a terminal's cursor, recolour it or reverse its text."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "\ufffd", text)
