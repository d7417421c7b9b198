"""Find the turns of one conversation from the history that each repeats."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from evalgap.readers.messages import Message, Turn


class Marks(NamedTuple):
    """Hashes by which a turn is found in the histories of later ones."""

    # All that the user has written up to here, with and without this turn's reply.
    exact: int
    words: int
    # This turn and its reply alone, for histories that drop their oldest turns.
    exchange: int


class Position(NamedTuple):
    # The marks that later turns can find it by: only `words` if its reply was not logged.
    own: tuple[int, ...]
    words: int
    earlier: tuple[Marks, ...]


def position_of(turn: Turn, reply: str | None, speaker: int) -> Position:
    words, marks = speaker, []
    for text, answer in (*_exchanges(turn.history), (turn.text, reply or "")):
        words, answer = hash((words, text)), answer.strip()
        marks.append(Marks(hash((words, answer)), words, hash((speaker, text, answer, None))))
    last = marks.pop()
    return Position((last.exact, last.exchange) if reply else (words,), words, tuple(marks))


def earlier_turns(positions: Sequence[Position]) -> dict[int, int | None]:
    """For each turn that has a history: the latest of its earlier turns that is in the log.

    Many users open with the same words. Each such turn is claimed by one later turn, so that they
    stay separate conversations. A further claim is a branch of the one claimed last.
    """
    later = [n for n, position in enumerate(positions) if position.earlier]
    unclaimed: dict[int, list[int]] = defaultdict(list)
    for n in reversed(range(len(positions) if later else 0)):
        for mark in positions[n].own:
            unclaimed[mark].append(n)
    last_claimed: dict[int, int] = {}
    taken: set[int] = set()

    def claim(claimant: int) -> int | None:
        for mark in (mark for marks in reversed(positions[claimant].earlier) for mark in marks):
            waiting = unclaimed.get(mark, [])
            while waiting and waiting[-1] in taken:
                last_claimed[mark] = waiting.pop()
            if waiting and waiting[-1] != claimant:
                taken.add(waiting[-1])
                return waiting[-1]
            if mark in last_claimed:
                return last_claimed[mark]
        return None

    return {n: claim(n) for n in sorted(later, key=lambda n: len(positions[n].earlier))}


def are_requests(positions: Sequence[Position]) -> bool:
    """Whether too many of the turns in histories have a record of their own for it to be chance.

    Unrelated conversations share a few openings, such as a greeting. Each counts once, however
    common it is.
    """
    own = {mark for position in positions for mark in position.own}
    earlier = {marks for position in positions for marks in position.earlier}
    logged = sum(not own.isdisjoint(marks) for marks in earlier)
    return logged > 0 and logged >= min(len(earlier) / 2, 5 + len(earlier) / 20)


def _exchanges(history: list[Message]) -> list[tuple[str, str]]:
    """The user's words in each earlier turn, and the last that the assistant said to them."""
    exchanges: list[tuple[str, str]] = []
    before = None
    for role, text in history:
        if role == "user" and before == "user":
            exchanges[-1] = f"{exchanges[-1][0]}\n\n{text}", ""
        elif role == "user":
            exchanges.append((text, ""))
        elif role == "assistant" and exchanges and text:
            exchanges[-1] = exchanges[-1][0], text
        before = role
    return exchanges
