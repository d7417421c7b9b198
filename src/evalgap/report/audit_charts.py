"""The charts on an audit's page."""

import altair as alt
import numpy as np
from markupsafe import Markup

from evalgap.errors import printable
from evalgap.figures import percent
from evalgap.report.charts import ACCENT, BAD, INK, MUTED, rows, svg
from evalgap.stats.interval import binomial_upper, tail_level
from evalgap.workflows.audit_report import AuditReport

MOST_POINTS = 400
NAMED_SPOTS = 4


def shares_chart(report: AuditReport) -> Markup:
    """ε against δ. Square-root axes spread out small shares and still have a place for 0."""
    regions = report.regions[:MOST_POINTS]
    top = min(1.0, 1.1 * max(max(r.eval_share, r.traffic_share) for r in regions))
    ticks = [t for t in (0, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1) if t == 0 or top / 150 < t <= top]
    scale, axis = alt.Scale(type="sqrt", domain=[0, top]), alt.Axis(format=".2~%", values=ticks)
    place = (
        alt.X("eval:Q", title="share of the eval, ε", scale=scale, axis=axis),
        alt.Y("traffic:Q", title="share of traffic, δ", scale=scale, axis=axis),
    )
    kinds = alt.Scale(domain=["blind spot", "other region"], range=[BAD, ACCENT])
    points = rows(
        [
            {
                "eval": r.eval_share,
                "traffic": r.traffic_share,
                "kind": kinds.domain[not r.blind_spot],
            }
            for r in regions
        ]
    )
    # Spots that lie almost on top of one another share a label.
    labels: dict[tuple[int, int], list[int]] = {}
    for number, spot in enumerate(report.blind_spots[:NAMED_SPOTS]):
        cell = (
            int(2 * np.sqrt(spot.eval_share / top)),
            round(14 * np.sqrt(spot.traffic_share / top)),
        )
        labels.setdefault(cell, []).append(number)
    spots = report.blind_spots
    names = rows(
        [
            {
                "eval": spots[together[0]].eval_share,
                "traffic": spots[together[0]].traffic_share,
                "name": printable(", ".join(spots[number].name for number in together)),
            }
            for together in labels.values()
        ]
    )
    diagonal = rows([{"eval": share, "traffic": share} for share in (0, top)])
    colour = alt.Color("kind:N", scale=kinds, legend=alt.Legend(title=None, direction="horizontal"))
    return svg(
        diagonal.mark_line(color=MUTED, strokeDash=[4, 4], strokeWidth=1).encode(*place)
        + points.mark_circle(size=70, opacity=0.85).encode(*place, colour)
        + names.mark_text(align="left", dx=9, color=INK, limit=180).encode(*place, text="name:N")
    )


def labels_chart(report: AuditReport) -> Markup:
    """The upper limit that a uniform draw would give, by its size."""
    rate, labelled = report.advice.assumed_rate, report.labels.labelled if report.labels else 0
    largest = max(5000, 4 * labelled, 3 * (report.advice.labels or 0))
    sizes = np.geomspace(min(50, max(labelled, 10) if labelled else 50), largest, 40)
    cases = {f"if {percent(rate, digits=2)} fail": rate, "if none fails": 0.0}
    level = tail_level(report.confidence)
    curves = rows(
        [
            {
                "labels": size,
                "upper": float(binomial_upper(share * size, size, level)),
                "case": case,
            }
            for case, share in cases.items()
            for size in sizes.tolist()
        ]
    )
    powers = [m * 10.0**e for e in range(-8, 9) for m in (1, 3)]
    place = (
        alt.X("labels:Q", title="random labels on traffic")
        .scale(type="log", nice=False)
        .axis(format="~s", values=powers),
        alt.Y("upper:Q", title="upper limit")
        .scale(type="log", nice=False, padding=12)
        .axis(format=".4~%", values=powers),
    )
    colour = alt.Color("case:N").scale(domain=list(cases), range=[ACCENT, MUTED])
    layers = [curves.mark_line().encode(*place, colour.legend(title=None, direction="horizontal"))]
    if report.max_risk:
        limit = rows([{"labels": largest, "upper": report.max_risk}])
        layers += [
            limit.mark_rule(color=BAD, strokeDash=[4, 4]).encode(place[1]),
            limit.mark_text(text="limit", align="right", dy=-7, color=BAD).encode(*place),
        ]
    if labelled and report.deployment.basis == "labels":
        now = rows([{"labels": labelled, "upper": report.deployment.upper}])
        layers += [
            now.mark_circle(size=70, color=INK, opacity=1).encode(*place),
            now.mark_text(text="now", dy=-11, color=INK).encode(*place),
        ]
    return svg(alt.LayerChart(layer=layers))
