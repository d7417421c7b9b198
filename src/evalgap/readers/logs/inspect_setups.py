"""Tell apart Inspect runs that name the same model, but did not test the same thing."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from evalgap.readers.logs.results import fingerprint
from evalgap.readers.records import Record, at
from evalgap.readers.rows import flattened
from evalgap.readers.table import ONLY_SETUP

# A rerun may change these.
_INCIDENTAL = {
    *("max_retries", "max_transient_retries", "timeout", "attempt_timeout", "stream_idle_timeout"),
    *("max_connections", "adaptive_connections", "batch", "cache", "cache_prompt", "seed"),
}
_CREDENTIAL = re.compile(r"(\b|_)(api.?key|token|secret|password|authorization)$|^aws_", re.I)
# Any other text might be a secret, so only its setting's name is shown.
_SAFE_TO_SHOW = re.compile(
    r"(\b|_)(path|model|checkpoint|revision|adapter|steps|template|message|prompt|effort)$"
)
_LONGEST_NAME = 44


def setups(headers: list[Record]) -> list[dict[str, str]]:
    """For each run: short names for its `model_args` and its `plan`, where runs differ in them.

    Each task has a plan of its own, whereas a model's arguments are the same for all its tasks.
    """
    specs = [header["eval"] for header in headers]
    columns = {
        "model_args": _names([s["model"] for s in specs], [_arguments(s) for s in specs]),
        "plan": _names([(s["model"], s["task"]) for s in specs], [_plan(h) for h in headers]),
    }
    varied = {column: names for column, names in columns.items() if set(names) != {ONLY_SETUP}}
    return [{column: names[n] for column, names in varied.items()} for n in range(len(headers))]


def _arguments(spec: Record) -> Record:
    given = flattened(spec.get("model_args") or {})
    return {n: v for n, v in given.items() if n not in _INCIDENTAL and not _CREDENTIAL.search(n)}


def _plan(header: Record) -> Record:
    steps = at(header, "plan", "steps") or ()
    settings: Record = {}
    uses: Counter[str] = Counter()
    for step in steps:
        uses[solver := step["solver"]] += 1
        # Defaults are left out, since they change with Inspect's version.
        passed = step.get("params_passed", step.get("params")) or {}
        settings |= flattened(passed, f"{solver}{uses[solver] if uses[solver] > 1 else ''}.")
    for config in (header["eval"].get("model_generate_config"), at(header, "plan", "config")):
        settings |= flattened({n: v for n, v in (config or {}).items() if n not in _INCIDENTAL})
    return settings | {"steps": "+".join(step["solver"] for step in steps)}


def _names(groups: Sequence[Hashable], settings: list[Record]) -> list[str]:
    """Name each run by the settings in which the runs of its group differ."""
    members = defaultdict(list)
    for group, each in zip(groups, settings, strict=True):
        members[group].append(each)
    differing = {
        group: {n for run in runs for n in run if run[n] != runs[0].get(n)}
        | {n for run in runs for n in runs[0] if n not in run}
        for group, runs in members.items()
    }
    return [
        _name({n: v for n, v in each.items() if n in differing[group]})
        if differing[group]
        else ONLY_SETUP
        for group, each in zip(groups, settings, strict=True)
    ]


def _name(settings: Record) -> str:
    if not settings:
        return "default"
    words = " ".join(re.findall(r"[\w/.+:-]+", " ".join(map(_shown, settings.items()))))
    if len(words) > _LONGEST_NAME:
        words = f"{words[: _LONGEST_NAME // 2]}..{words[-_LONGEST_NAME // 2 :]}"
    return f"{words} {fingerprint(settings)[:6]}".strip()


def _shown(setting: tuple[str, Any]) -> str:
    name, value = setting
    if isinstance(value, int | float):
        return f"{name}:{value}"
    # An address can hold a password or a signature.
    is_safe = isinstance(value, str) and _SAFE_TO_SHOW.search(name) and "://" not in value
    return value if is_safe else name
