"""Logs with one request in each record, to turns and conversations."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from evalgap.readers.columns import USUAL_OUTCOMES
from evalgap.readers.groups import Groups
from evalgap.readers.messages import Turn
from evalgap.readers.records import Record
from evalgap.readers.traces.conversations import Position, are_requests, earlier_turns, position_of
from evalgap.readers.traces.turns import Call, turn_row


@dataclass(slots=True)
class _Request:
    call: Call
    trace: str | None
    session: str | None
    tool_results: int
    position: Position


class RequestLog:
    def __init__(self) -> None:
        self._requests: list[_Request] = []
        # For each request that has an id: the file that it was first seen in.
        self._seen: dict[int, int] = {}
        self._file = 0

    def start_file(self) -> None:
        self._file += 1

    def __len__(self) -> int:
        return len(self._requests)

    def add(
        self, call: Call, turn: Turn, user: Any, trace: str | None, session: str | None = None
    ) -> None:
        """Turns with one `session` are tied. Unlike a conversation's id, it keeps none apart."""
        if call.id is not None:
            # Exports overlap. The id alone is not enough, as files often number their rows alike.
            whole = hash((call.id, call.text, call.history, call.said, call.time, call.packed))
            # Within a file, a result that is there twice is a repeat, and has its weight.
            if whole in self._seen and (self._seen[whole] != self._file or not _is_judged(call)):
                return
            self._seen.setdefault(whole, self._file)
        speaker = hash((str(user), call.conversation))
        if call.text is None:
            # Hidden words cannot be matched with any others.
            turn, speaker = Turn([], None, []), len(self._requests)
        position = position_of(turn, call.said[-1] if call.said else None, speaker)
        results = sum(role == "tool" for role, _ in turn.steps)
        self._requests.append(_Request(call, trace, session, results, position))

    def records_carry_others_on(self) -> bool:
        return are_requests([request.position for request in self._requests])

    def turns(self) -> tuple[Iterator[Record], dict[int, int | None]]:
        """The rows, and for each row that has earlier turns, the latest of them that has a row."""
        turns = self._calls_of_each_turn()
        earlier = earlier_turns([requests[-1].position for requests in turns])
        conversations: Groups[int] = Groups()
        for later, before in earlier.items():
            if before is not None:
                conversations.join(before, later)
        first_with: dict[str, int] = {}
        for n, requests in enumerate(turns):
            for shared in (requests[0].trace, requests[0].session):
                if shared and first_with.setdefault(shared, n) != n:
                    conversations.join(first_with[shared], n)

        def rows() -> Iterator[Record]:
            for n, requests in enumerate(turns):
                row = turn_row([request.call for request in requests])
                if row["conversation_id"] is None:
                    leader = conversations.leader(n)
                    made_up = f"from turn {leader + 1}" if n in conversations else None
                    row["conversation_id"] = turns[leader][0].session or made_up
                yield row

        return rows(), earlier

    def _calls_of_each_turn(self) -> list[list[_Request]]:
        """A request carries on a turn that has the same words and trace, or fewer tool results.

        Each turn is carried on once at each step, so users who ask the same stay apart.
        """
        requests = self._requests
        turns: dict[int, list[_Request]] = defaultdict(list)
        by_trace: dict[tuple[str, int], int] = {}
        waiting: dict[tuple[int, tuple[str, ...]], list[int]] = defaultdict(list)
        results = [request.tool_results for request in requests]
        most = max(results, default=0)
        in_order = sorted(range(len(requests)), key=results.__getitem__)
        for count, step in groupby(in_order, results.__getitem__):
            reached = []
            for n in step:
                request, start = requests[n], n
                words, opening = request.position.words, request.call.said[:1]
                if request.trace and (request.trace, words) in by_trace:
                    turns[by_trace[request.trace, words]].append(request)
                    continue
                if count and (found := waiting[words, opening] or waiting[words, ()]):
                    start = found.pop()
                if request.trace:
                    by_trace[request.trace, words] = start
                turns[start].append(request)
                if count < most:
                    reached.append(((words, opening), start))
            for key, start in reversed(reached):
                waiting[key].append(start)
        return [turns[start] for start in sorted(turns)]


def _is_judged(call: Call) -> bool:
    return not call.fields().keys().isdisjoint(USUAL_OUTCOMES)
