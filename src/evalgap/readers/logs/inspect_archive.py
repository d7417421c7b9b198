"""Inspect's .eval container."""

import re
from collections.abc import Iterator
from typing import Any, TypedDict

import msgspec

from evalgap.progress import progress
from evalgap.readers import json_text
from evalgap.readers.archive import Archive
from evalgap.readers.records import Record

# A run that has not ended has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_SAMPLE = re.compile(r"samples/.*_epoch_\d+(/sample)?\.json", re.DOTALL)


class _Sample(TypedDict, total=False):
    """The fields that are needed. Events, the bulk of a log, are never built in memory."""

    id: Any
    epoch: Any
    input: Any
    output: Any
    messages: Any
    message_refs: Any
    scores: Any
    metadata: Any
    error: Any
    invalidation: Any
    attachments: Any


_DECODER = msgspec.json.Decoder(_Sample)


def is_inspect_log(archive: Archive) -> bool:
    return any(name in archive.members for name in _HEADERS)


class ArchivedLog:
    """Gives the one record that the same log would have as JSON, with its samples read lazily.

    The archive's summaries would be quicker to read, but they shorten text and metadata.
    """

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self.name = archive.name

    def __iter__(self) -> Iterator[Record]:
        header = next(name for name in _HEADERS if name in self._archive.members)
        yield {"status": "started", **self._read(header), "samples": self._samples()}

    def _samples(self) -> Iterator[Record]:
        members = self._archive.members
        found = [match for name in members if (match := _SAMPLE.fullmatch(name))]
        with progress(f"Reading {self.name}", len(found)) as advance:
            for match in found:
                sample = self._read(match[0], _DECODER)
                if match[1]:
                    self._add_chunks(sample, match[0].removesuffix("sample.json"))
                yield sample
                advance(1)

    def _add_chunks(self, sample: Record, folder: str) -> None:
        if f"{folder}metadata.json" in self._archive.members:
            sample["metadata"] = self._read(f"{folder}metadata.json")
        pool = self._sequence(f"{folder}messages")
        ranges = sample.get("message_refs") or ()
        sample["messages"] = [pool[n] for start, end in ranges for n in range(start, end)]
        if "attachment://" in json_text.encoded(sample):
            texts = self._sequence(f"{folder}attachments")
            sample["attachments"] = {str(number): text for number, text in enumerate(texts)}

    def _sequence(self, folder: str) -> list[Any]:
        """Each chunk is named by the number of its first item."""
        items: list[Any] = []
        while (chunk := f"{folder}/{len(items)}.json") in self._archive.members:
            if not (listed := self._read(chunk)):
                break
            items += listed
        return items

    def _read(self, member: str, *decoder: msgspec.json.Decoder[Any]) -> Any:
        return json_text.parse(self._archive.read(member), f"{self.name}, {member}", *decoder)
