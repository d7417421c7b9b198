"""What `probe fit` and `probe score` share about their output."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from evalgap.errors import InputError
from evalgap.files import check_is_no_input
from evalgap.probes.file import Probe


def check_output(
    output: str | Path | None, inputs: Iterable[object], read_earlier: Callable[[Path], object]
) -> Path | None:
    """Find what would stop the writing before the long work, and not after it.

    Only an earlier output is replaced: `read_earlier` raises InputError for any other file.
    """
    if output is None:
        return None
    path = Path(output).expanduser()
    if (
        (path.exists() and not path.is_file())
        or not os.access(path.parent, os.W_OK)
        or not path.parent.is_dir()
    ):
        raise InputError(f"Cannot write {path}. Choose a file in a folder that you can write to.")
    files = (Path(name).expanduser() for name in inputs if isinstance(name, str | os.PathLike))
    check_is_no_input(path, map(str, files))
    try:
        if path.exists() and path.stat().st_size:
            read_earlier(path)
    except InputError:
        raise InputError(
            f"{path} exists, and this command did not write it. Delete it, or choose another path."
        ) from None
    return path


def truncation_note(count: int, probe: Probe) -> list[str]:
    if not (count and probe.reading):
        return []
    kept = "end" if probe.reading.pooling == "last" else "start"
    return [
        f"Texts cut to {probe.reading.max_tokens:,} tokens: {count:,}. The probe read only "
        f"their {kept}."
    ]
