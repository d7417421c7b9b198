"""From what the user names to the content of files."""

import bz2
import glob
import gzip
import hashlib
import io
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

from evalgap.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

MIB = 2**20
# Up to this size a file may be as a person saved it. Above, it must be as programs write it.
MOST_HAND_SAVED_BYTES = 16 * MIB
MOST_UNPACKED_BYTES = 4096 * MIB
UNPACKED_BYTES_ALWAYS_ALLOWED = 256 * MIB
MOST_UNPACKING_RATIO = 200

_PACKED_BLOCK = 2**16
_UNPACKED_BLOCK = 4 * MIB


def _opened(opener: Callable[[IO[bytes]], Any], packed: IO[bytes]) -> Iterator[bytes]:
    with opener(packed) as stream:
        while block := stream.read(_UNPACKED_BLOCK):
            yield block


def _every_stream(decompressor: Callable[[], Any], packed: IO[bytes]) -> Iterator[bytes]:
    """bz2.open and lzma.open take a later stream that is damaged for the end of the file."""
    data = b""
    while data := data or packed.read(_PACKED_BLOCK):
        stream = decompressor()
        while not stream.eof:
            if stream.needs_input and not (data := data or packed.read(_PACKED_BLOCK)):
                raise EOFError("it ends in the middle of a stream")
            yield stream.decompress(data, _UNPACKED_BLOCK)
            data = b""
        data = stream.unused_data


_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Iterator[bytes]]] = {
    b"\x1f\x8b": partial(_opened, gzip.open),
    b"\x28\xb5\x2f\xfd": partial(_opened, zstd.open),
    b"\xfd7zXZ": partial(_every_stream, lzma.LZMADecompressor),
    **{b"BZh%d1AY&" % n: partial(_every_stream, bz2.BZ2Decompressor) for n in range(1, 10)},
}


@dataclass(frozen=True)
class File:
    """One input. Its content stays on disk unless it had to be unpacked or came from a pipe."""

    name: str
    content: Path | bytes
    # Found in a folder or by a pattern, not named by the user.
    from_folder: bool = False

    @cached_property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    @property
    def is_small(self) -> bool:
        return self.size <= MOST_HAND_SAVED_BYTES

    def open(self) -> IO[bytes]:
        content = self.content
        return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")

    def read(self, most: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(most)

    @cached_property
    def digest(self) -> bytes:
        content = self.content
        if isinstance(content, bytes):
            return hashlib.sha256(content).digest()
        with content.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()

    @cached_property
    def text(self) -> str:
        from charset_normalizer import from_bytes

        # Left to choose among all code pages, the library mistakes short files for exotic ones.
        encodings = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
        best = from_bytes(
            self.read(), cp_isolation=encodings, preemptive_behaviour=False, threshold=10
        ).best()
        if best is None:
            raise InputError(f"{self.name} is not text in a known encoding. Save it as UTF-8.")
        return str(best)


class Originals:
    """Finds copies of earlier files. One on disk is hashed only if another has its size."""

    def __init__(self) -> None:
        self._unhashed: dict[int, list[File]] = {}
        self._names: dict[bytes, str] = {}

    def add(self, file: File) -> None:
        waiting = self._unhashed.setdefault(file.size, [])
        if isinstance(file.content, bytes):
            # Keeping the file for later would keep its content in memory.
            self._names[file.digest] = file.name
        else:
            waiting.append(File(file.name, file.content))

    def of(self, file: File) -> str | None:
        if (waiting := self._unhashed.get(file.size)) is None:
            return None
        self._names.update((each.digest, each.name) for each in waiting)
        waiting.clear()
        return self._names.get(file.digest)


def open_files(source: str | os.PathLike[str]) -> Iterator[File]:
    """The files that a path, folder or glob names, in name order; `-` is standard input."""
    name = os.fspath(source)
    if name == "-":
        yield _unpacked(File("standard input", sys.stdin.buffer.read()))
        return
    path = Path(name).expanduser()
    # Path.glob takes no absolute pattern.
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    found = {file: file != path for match in matches for file in _files_in(match)}
    if not found:
        problem = "holds no files" if path.exists() else "does not exist"
        raise InputError(f"{name} {problem}. Check the path.")
    for file, from_folder in sorted(found.items()):
        try:
            # A pipe can be read only once.
            content = file.absolute() if file.is_file() else file.read_bytes()
            yield _unpacked(File(str(file), content, from_folder))
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}.") from error


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    hidden = (".", "_SUCCESS", "_metadata", "_common_metadata", "~$")
    return [
        file
        for file in path.rglob("*")
        if file.is_file() and not any(p.startswith(hidden) for p in file.relative_to(path).parts)
    ]


def unpacked_limit(packed_size: int) -> int:
    allowed = max(UNPACKED_BYTES_ALWAYS_ALLOWED, MOST_UNPACKING_RATIO * packed_size)
    return min(allowed, MOST_UNPACKED_BYTES)


def _unpacked(file: File) -> File:
    start = file.read(8)
    unpack = next((opener for magic, opener in _UNPACKERS.items() if start.startswith(magic)), None)
    if unpack is None:
        return file
    limit = unpacked_limit(file.size)
    content = io.BytesIO()
    try:
        with file.open() as packed:
            for block in unpack(packed):
                content.write(block)
                if content.tell() > limit:
                    break
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise InputError(f"{file.name} is damaged or cut short ({error}). Copy it again.") from None
    if content.tell() > limit:
        raise InputError(
            f"{file.name} unpacks to more than {limit // MIB:,} MiB. Unpack it yourself, and pass "
            "the plain file."
        )
    return File(file.name, content.getvalue(), file.from_folder)
