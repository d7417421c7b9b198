"""The bytes of a growing file or a pipe, as they come. An empty block means a wait for more."""

import queue
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from evalgap.errors import InputError
from evalgap.readers.sources import MIB

BLOCK_BYTES = 4 * MIB
WAIT_SECONDS = 0.2
_OVERLAP_BYTES = 2**16


def file_blocks(path: Path, *, follow: bool) -> Iterator[bytes]:
    """Each read opens the path anew and overlaps the last, so that a swapped file shows."""
    position, overlap = 0, b""
    while True:
        try:
            with path.open("rb") as file:
                file.seek(position - len(overlap))
                again, block = file.read(len(overlap)), file.read(BLOCK_BYTES)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        if again != overlap:
            raise InputError(
                f"{path} was replaced or cut short while it was being read. Only append to a "
                "stream. To watch the new file, start again with a new --state."
            )
        if block:
            position += len(block)
            overlap = (overlap + block[-_OVERLAP_BYTES:])[-_OVERLAP_BYTES:]
            yield block
        if len(block) < BLOCK_BYTES:
            if not follow:
                return
            yield b""
            time.sleep(WAIT_SECONDS)


def pipe_blocks(pipe: IO[bytes], name: str) -> Iterator[bytes]:
    """`pipe` must be unbuffered, so that a read returns what has come so far."""
    arrivals: queue.Queue[bytes | OSError] = queue.Queue(maxsize=256)

    def listen() -> None:
        try:
            with pipe:
                while data := pipe.read(2**16):
                    arrivals.put(data)
            arrivals.put(b"")
        except OSError as error:
            arrivals.put(error)

    threading.Thread(target=listen, daemon=True).start()
    block, due = bytearray(), time.monotonic() + WAIT_SECONDS
    while True:
        try:
            data = arrivals.get(timeout=max(due - time.monotonic(), 0))
        except queue.Empty:
            data = None
        if isinstance(data, OSError):
            raise InputError(f"Cannot read {name}: {data.strerror}.") from data
        block += data or b""
        if data and len(block) < BLOCK_BYTES:
            continue
        if block:
            yield bytes(block)
        if data is None:
            yield b""
        elif not data:
            return
        block, due = bytearray(), time.monotonic() + WAIT_SECONDS
