"""Results as a notebook shows them."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from html import escape
from typing import Any

from evalgap.figures import counted, percent, percent_range
from evalgap.report.audit import show_audit
from evalgap.report.monitor import show_monitor
from evalgap.report.plan import show_plan
from evalgap.report.terminal import headed, show
from evalgap.workflows.audit_report import AuditReport
from evalgap.workflows.bound import Bound
from evalgap.workflows.draw import Draw
from evalgap.workflows.monitor_result import MonitorResult
from evalgap.workflows.plan import Plan


def _show_bound(bound: Bound) -> None:
    estimate = "" if bound.estimate is None else f", about {percent(bound.estimate)}"
    show(
        headed("Deployment fails:", f"{percent_range(bound.lower, bound.upper)}{estimate}."),
        headed("Assumes:", " ".join(bound.assumptions)) if bound.assumptions else None,
    )


def _show_draw(draw: Draw) -> None:
    traffic = draw.design.traffic
    show(
        f"{draw.sheet.height:,} of {counted(traffic.rows, traffic.unit)} to label, in .sheet.",
        *(headed("Note:", note) for note in draw.notes),
    )


_SHOW: dict[type, Callable[[Any], None]] = {
    AuditReport: show_audit,
    Bound: _show_bound,
    Draw: _show_draw,
    MonitorResult: show_monitor,
    Plan: show_plan,
}


def as_text(result: object) -> str:
    with redirect_stdout(io.StringIO()) as text:
        _SHOW[type(result)](result)
    return text.getvalue().rstrip()


def as_html(result: object) -> str:
    if isinstance(result, AuditReport):
        from evalgap.report.audit_page import audit_fragment

        return audit_fragment(result)
    return f"<pre>{escape(as_text(result))}</pre>"


def as_page(report: AuditReport) -> str:
    from evalgap.report.audit_page import audit_page

    return audit_page(report)
