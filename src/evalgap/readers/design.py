"""The stored record of a draw: what was drawn, with which probabilities, from which traffic."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from evalgap.errors import InputError, quote
from evalgap.readers.columns import ScoreTerm, Unit

SUFFIX = ".design.json"
_NOT_ALPHANUMERIC = bytes(byte for byte in range(255) if not bytes([byte]).isalnum())


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class TrafficRecord(_Stored):
    name: str
    rows: int
    longest_conversation: Annotated[int, Field(ge=1)]
    # The options that it was read with.
    id: str | None
    text: str | None
    conversation: str | None
    score: str | None
    blend: list[ScoreTerm]
    by: list[str]
    unit: Unit
    where: dict[str, list[str]]


class Stratum(_Stored):
    rows: Annotated[int, Field(ge=0)]
    # Of being drawn in the first round. Each doubling doubles it, up to 1.
    probability: Annotated[float, Field(gt=0, le=1)]
    log_odds: float


class Drawn(_Stored):
    """One entry for each drawn row, in each list. Text is kept only as checksums."""

    ids: list[str]
    strata: list[Annotated[int, Field(ge=0)]]
    conversations: list[int]
    # The column whose checksums tell these rows from other traffic's.
    checked: str
    checksums: list[int]
    loose_checksums: list[int]


class Design(_Stored):
    format: Literal["evalgap-design"] = "evalgap-design"
    version: Literal[1] = 1
    traffic: TrafficRecord
    # The models whose replies the sheet shows, where known.
    models: list[str]
    # The prompts were written out to be run again, so the traffic's own replies do not count.
    rerun: bool
    seed: int
    first_round: int
    doublings: Annotated[int, Field(ge=0, le=60)]
    cuts: list[float]
    trust: Annotated[float, Field(ge=0, le=1)]
    strata: list[Stratum]
    drawn: Drawn

    @property
    def is_uniform(self) -> bool:
        return len({stratum.probability for stratum in self.strata}) == 1

    @property
    def has_blind_spots(self) -> bool:
        return any(stratum.rows for stratum in self.strata[1::2])

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len({len(entries) for name, entries in self.drawn if name != "checked"}) != 1:
            raise ValueError("the lists of drawn rows differ in length")
        if max(self.drawn.strata, default=0) >= len(self.strata):
            raise ValueError("a drawn row's stratum is missing")
        if not 0 < self.traffic.rows == sum(stratum.rows for stratum in self.strata):
            raise ValueError("the strata do not add up to the traffic")
        return self


def design_path(sheet: Path) -> Path:
    return sheet.with_name(sheet.stem + SUFFIX)


def load_design(path: Path) -> Design:
    try:
        return Design.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except ValidationError as error:
        if any(p["loc"] == ("version",) and isinstance(p["input"], int) for p in error.errors()):
            raise InputError(f"{path} was written by a later evalgap. Upgrade to use it.") from None
        problem = error.errors()[0]
        raise InputError(
            f"{path} is not a design as `evalgap sample` wrote it "
            f"({quote('.'.join(map(str, problem['loc'])) or 'file')}: {problem['msg']}). Restore "
            "it, or run the same `evalgap sample` command to a new name to get it back."
        ) from None


def checksums(rows: pl.DataFrame, column: str) -> list[int]:
    """Equal for equal values, whatever their spacing or the format that they were saved in."""
    if column == "score":
        texts = [f"{score or 0:.2e}" for score in rows[column].cast(pl.Float32).to_list()]
    else:
        texts = rows[column].cast(pl.String).fill_null("").str.normalize().to_list()
    return [zlib.crc32(plain) for plain in _without(b" \t\r\n", texts)]


def loose_checksums(texts: Iterable[str | None]) -> list[int]:
    """Of what survives any spreadsheet and encoding: the first ASCII letters and digits.

    0 where there is no letter, since a spreadsheet may rewrite a number.
    """
    kept = _without(_NOT_ALPHANUMERIC, [(text or "")[:1000] for text in texts])
    return [0 if plain.isdigit() else zlib.crc32(plain.lower()) for plain in kept]


def _without(unwanted: bytes, texts: list[str]) -> list[bytes]:
    """Done in one call, with a byte that UTF-8 never has between the texts."""
    joined = b"\xff".join(map(str.encode, texts))
    return joined.translate(None, unwanted).split(b"\xff") if texts else []
