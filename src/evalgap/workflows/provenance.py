"""What an audit was run on, so that a reviewer can check or repeat it."""

import hashlib
from pathlib import Path

from evalgap.readers.formats import is_path
from evalgap.readers.sources import File
from evalgap.workflows.commands import column_options
from evalgap.workflows.evidence import Evidence


def input_hashes(evidence: Evidence) -> list[tuple[str, str, str | None]]:
    """Each input's role, name and SHA-256, which is None for a frame or a pipe."""
    inputs = [
        (role, table.name, _sha256(Path(table.name)))
        for role, tables in evidence.tables.items()
        for table in tables
    ]
    if evidence.design:
        stored = evidence.design.model_dump_json().encode()
        inputs.append(("design", "of the labels", hashlib.sha256(stored).hexdigest()))
    if evidence.probe:
        path = evidence.settings.probe
        inputs.append(
            ("probe", evidence.probe.id, _sha256(Path(str(path))) if is_path(path) else None)
        )
    return inputs


def _sha256(path: Path) -> str | None:
    return File(path.name, path).digest.hex() if path.is_file() else None


def options_used(evidence: Evidence) -> list[str]:
    settings = {
        f"--{name.replace('_', '-')}": [value] for name, value in vars(evidence.settings).items()
    }
    del settings["--design"], settings["--probe"]
    return [
        name if value is True else f"{name} {value}"
        for name, values in (settings | column_options(evidence.columns)).items()
        for value in values
        if value is not None and value is not False
    ]
