"""Zip archives, unpacked one member at a time and within limits."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from evalgap.errors import InputError, quote
from evalgap.readers.sources import MIB, UNPACKED_BYTES_ALWAYS_ALLOWED, File, zstd

# Agents' logs repeat their transcripts, so they pack far better than tables do.
MOST_ARCHIVE_RATIO = 500
MOST_MEMBER_BYTES = 1024 * MIB
_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")
_DAMAGE = (zipfile.BadZipFile, zlib.error, zstd.ZstdError, struct.error, EOFError, OSError)


class Archive:
    def __init__(self, file: File, stream: IO[bytes]) -> None:
        self.name = file.name
        self._stream = stream
        with self._unpacking():
            # Where a name repeats, the last copy counts.
            self.members = {each.filename: each for each in zipfile.ZipFile(stream).infolist()}
        sizes = [member.file_size for member in self.members.values()]
        limit = max(UNPACKED_BYTES_ALWAYS_ALLOWED, MOST_ARCHIVE_RATIO * file.size)
        if sum(sizes) > limit:
            raise self._too_large("unpacks", limit)
        if max(sizes, default=0) > MOST_MEMBER_BYTES:
            raise self._too_large("has a part that unpacks", MOST_MEMBER_BYTES)

    def read(self, name: str) -> bytes:
        """zipfile has no Zstandard before Python 3.14, and there stops after a first frame."""
        member = self.members[name]
        with self._unpacking():
            self._stream.seek(member.header_offset)
            lengths = _LOCAL_HEADER.unpack(self._stream.read(_LOCAL_HEADER.size))
            self._stream.seek(sum(lengths), io.SEEK_CUR)
            data = self._stream.read(min(member.compress_size, MOST_MEMBER_BYTES))
            # The stated size may be false. One byte more than it is enough to tell.
            if member.compress_type == zipfile.ZIP_DEFLATED:
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, member.file_size + 1)
            elif member.compress_type == _ZSTANDARD:
                data = _unzstd(data, member.file_size + 1)
            if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
                raise zipfile.BadZipFile(f"{quote(name)} fails its checksum")
        return data

    def _too_large(self, what: str, limit: int) -> InputError:
        return InputError(
            f"{self.name} {what} to more than {limit // MIB:,} MiB, which is the limit. Export "
            "its rows as JSON Lines, CSV or Parquet."
        )

    @contextmanager
    def _unpacking(self) -> Iterator[None]:
        try:
            yield
        except (*_DAMAGE, ValueError, NotImplementedError) as error:
            raise InputError(
                f"{self.name} is damaged or cut short ({error}). Copy it again."
            ) from None


def _unzstd(packed: bytes, most: int) -> bytes:
    frames = []
    while packed and most > 0:
        frame = zstd.ZstdDecompressor()
        frames.append(frame.decompress(packed, most))
        packed, most = frame.unused_data, most - len(frames[-1])
    return b"".join(frames)
