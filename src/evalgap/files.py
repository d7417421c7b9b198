"""Write files whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from evalgap.errors import InputError


@contextmanager
def atomic(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds."""
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        scratch.touch(exist_ok=False)
    except OSError as error:
        raise _cannot_write(path, error) from error
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if not overwrite:
            # Claiming the name fails if anyone else has taken it since the caller looked.
            path.touch(exist_ok=False)
        scratch.replace(path)
    except OSError as error:
        raise _cannot_write(path, error) from error
    finally:
        scratch.unlink(missing_ok=True)


def _cannot_write(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write {path}: {error.strerror or error}. Choose another path.")


def check_is_no_input(output: Path, inputs: Iterable[str]) -> None:
    if output.exists() and any(Path(name).exists() and output.samefile(name) for name in inputs):
        raise InputError(f"{output} is one of the inputs, and would be lost. Choose another name.")
