"""An audit as a page to attach to a release review."""

from typing import Any

from evalgap.report import wording
from evalgap.report.audit_charts import labels_chart, shares_chart
from evalgap.report.page import render_fragment, render_page
from evalgap.workflows.audit_report import AuditReport
from evalgap.workflows.provenance import input_hashes, options_used

MOST_SPOTS = 20


def audit_page(report: AuditReport) -> str:
    title = f"evalgap audit: {wording.verdict_word(report).lower()}"
    return render_page("audit.html", title, inputs=input_hashes(report.evidence), **_values(report))


def audit_fragment(report: AuditReport) -> str:
    # Hashing large files would hold up every display of a result.
    return render_fragment("audit.html", inputs=[], **_values(report))


def _values(report: AuditReport) -> dict[str, Any]:
    return {
        "report": report,
        "wording": wording,
        "bases": wording.bases_shown(report),
        "reach": wording.scale_end(report),
        "spots": report.blind_spots[:MOST_SPOTS],
        "shares_chart": shares_chart(report) if report.regions else None,
        "labels_chart": labels_chart(report),
        "options": options_used(report.evidence),
    }
