"""Results as Python prints them, and as a notebook shows them."""

import io
from contextlib import redirect_stdout
from html import escape
from pkgutil import resolve_name

from evalgap.figures import counted, percent, percent_range
from evalgap.report.terminal import headed, show
from evalgap.workflows.audit_report import AuditReport
from evalgap.workflows.bound import Bound
from evalgap.workflows.draw import Draw

# By name, so that showing one result does not load every feature.
_SHOW = {
    "AuditReport": "audit:show_audit",
    "Bound": "notebook:show_bound",
    "Defences": "lab:show_defences",
    "Draw": "notebook:show_sheet",
    "Drill": "lab:show_drill",
    "MonitorResult": "monitor:show_monitor",
    "Plan": "plan:show_plan",
    "ProbeFit": "probe:show_fit",
    "ProbeScores": "probe:show_scores",
    "Reproduction": "lab:show_reproduction",
}


def show_bound(bound: Bound) -> None:
    estimate = "" if bound.estimate is None else f", about {percent(bound.estimate)}"
    show(
        headed("Deployment fails:", f"{percent_range(bound.lower, bound.upper)}{estimate}."),
        headed("Assumes:", " ".join(bound.assumptions)) if bound.assumptions else None,
    )


def show_sheet(draw: Draw) -> None:
    traffic = draw.design.traffic
    show(
        f"{draw.sheet.height:,} of {counted(traffic.rows, traffic.unit)} to label, in .sheet.",
        *(headed("Note:", note) for note in draw.notes),
    )


def as_text(result: object) -> str:
    with redirect_stdout(io.StringIO()) as text:
        resolve_name(f"evalgap.report.{_SHOW[type(result).__name__]}")(result)
    return text.getvalue().rstrip()


def as_html(result: object) -> str:
    if isinstance(result, AuditReport):
        from evalgap.report.audit_page import audit_fragment

        return audit_fragment(result)
    return f"<pre>{escape(as_text(result))}</pre>"


def as_page(report: AuditReport) -> str:
    from evalgap.report.audit_page import audit_page

    return audit_page(report)
