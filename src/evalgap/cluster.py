"""Run work on a Dask cluster that the user has started."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from evalgap.errors import InputError, quote

Result = TypeVar("Result")
SECONDS_TO_CONNECT = 10
SECONDS_TO_WAIT_FOR_A_WORKER = 60


def map_on_cluster(
    address: str, work: Callable[[Any], Result], parts: Sequence[Any]
) -> Iterator[Result]:
    """`map(work, parts)`. Dask runs a part again if its worker is lost, so `work` must be pure."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("--scheduler needs Dask. Install evalgap with its `dask` extra.") from None
    try:
        client = Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {quote(address)}. Start one, or leave out --scheduler."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, SECONDS_TO_WAIT_FOR_A_WORKER)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {quote(address)} has no workers. Start some."
            ) from None
        for future in client.map(work, parts, pure=False):
            try:
                yield future.result()
            except KilledWorker:
                raise InputError(
                    f"Workers at {quote(address)} keep dying on one part. Give them more memory."
                ) from None
