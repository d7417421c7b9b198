"""The way in to everything that needs PyTorch."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from evalgap.errors import InputError
from evalgap.probes.file import Precision

if TYPE_CHECKING:
    from evalgap.probes.extractor import Extractor


def open_model(name: str | Path, precision: Precision, trust_remote_code: bool) -> "Extractor":
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(
            "Running a model needs PyTorch and transformers. In evalgap's source folder, run: "
            "pip install '.[probe]'. `probe fit` and `probe score` need neither for --activations."
        )
    from evalgap.probes.extractor import Extractor

    return Extractor(name, precision=precision, trust_remote_code=trust_remote_code)
