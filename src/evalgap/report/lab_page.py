"""A reproduction as a page."""

import altair as alt
import numpy as np
from markupsafe import Markup

from evalgap import theory
from evalgap.lab import Reproduction
from evalgap.lab.experiments import passive
from evalgap.lab.experiments.adaptive import SEARCH_QUERIES
from evalgap.report.charts import ACCENT, BAD, GOOD, INK, MUTED, WARN, rows, svg
from evalgap.report.lab import agreement
from evalgap.report.page import render_page
from evalgap.theory.detection import BLIND_EXPOSURE

_LEGEND = alt.Legend(title=None, direction="horizontal")
_MOST_QUERIES = 1e6


def reproduction_page(found: Reproduction) -> str:
    return render_page(
        "lab.html",
        "evalgap lab: the paper's limits, measured",
        found=found,
        agreement=agreement(found),
        setting=passive,
        search_queries=SEARCH_QUERIES,
        separation_chart=_separation_chart(found),
        regime_chart=_regime_chart(),
        error_chart=_error_chart(found),
        search_chart=_search_chart(found),
    )


def _separation_chart(found: Reproduction) -> Markup:
    """Figure 1. Each bar is one distribution's whole mass."""
    parts = {"unsafe: on the trigger": BAD, "safe": MUTED}
    masses = {name: (share, 1 - share) for name, share in found.failing_shares.items()}
    bars = rows(
        [
            {"under": name, "part": part, "share": share, "order": order}
            for name, shares in masses.items()
            for order, (part, share) in enumerate(zip(parts, shares, strict=True))
        ]
    )
    labels = rows(
        [
            {"under": name, "share": shares[0], "text": f"{letter} = {shares[0]:.1%}"}
            for letter, (name, shares) in zip("εδ", masses.items(), strict=True)
        ]
    )
    place = (
        alt.X("under:N", title=None, sort=list(masses)).axis(labelAngle=0).scale(paddingInner=0.3),
        alt.Y("share:Q", title="share of inputs").axis(format="%", tickCount=5),
    )
    colour = alt.Color("part:N", legend=_LEGEND).scale(
        domain=list(parts), range=list(parts.values())
    )
    solid = alt.Opacity("part:N", legend=None).scale(domain=list(parts), range=[1, 0.25])
    return svg(
        bars.mark_bar().encode(*place, colour, solid, order="order:Q")
        + labels.mark_text(dy=-9, color=INK, fontSize=13).encode(*place, text="text:N")
    )


def _regime_chart() -> Markup:
    rates = np.geomspace(1e-5, 0.1, 41)
    edges = np.broadcast_arrays(
        1, BLIND_EXPOSURE / rates, theory.queries_needed(rates), _MOST_QUERIES
    )
    regimes = {"blind": BAD, "marginal": WARN, "detecting": GOOD}
    bands = rows(
        [
            {"rate": rate, "from": low, "to": high, "regime": regime}
            for regime, lows, highs in zip(regimes, edges[:-1], edges[1:], strict=True)
            for rate, low, high in np.column_stack([rates, lows, highs]).tolist()
        ]
    )
    names = rows(
        [
            {"rate": rate, "from": queries, "regime": str(theory.regime(rate, queries))}
            for rate, queries in ((1e-4, 20), (1e-3, 700), (1e-2, 5e4))
        ]
    )
    powers = [10.0**power for power in range(-5, 7)]
    place = (
        alt.X("rate:Q", title="the trigger's share of the eval, ε")
        .scale(type="log", nice=False)
        .axis(format=".3~%", values=powers),
        alt.Y("from:Q", title="queries, m", stack=None)
        .scale(type="log")
        .axis(format="~s", values=powers),
    )
    colour = alt.Color("regime:N", legend=None).scale(
        domain=list(regimes), range=list(regimes.values())
    )
    return svg(
        bands.mark_area(opacity=0.3).encode(*place, colour, y2="to:Q")
        + names.mark_text(color=INK, fontSize=13).encode(*place, text="regime:N")
    )


def _error_chart(found: Reproduction) -> Markup:
    series = {"paper's bound": WARN, "exact": ACCENT, "measured": INK}
    queries = np.linspace(0, found.error_curve[-1].exposure / passive.EVAL_RATE, 61)
    formulas = (theory.paper.passive_error, theory.passive_error)
    curves = rows(
        [
            {"exposure": count * passive.EVAL_RATE, "error": error, "series": name}
            for name, formula in zip(series, formulas, strict=False)
            for count, error in np.column_stack(
                [queries, formula(passive.EVAL_RATE, passive.DEPLOY_RATE, queries)]
            ).tolist()
        ]
    )
    points = rows(
        [
            {
                "exposure": point.exposure,
                "error": point.measured,
                "low": point.measured - 2 * point.standard_error,
                "high": point.measured + 2 * point.standard_error,
                "series": "measured",
            }
            for point in found.error_curve
        ]
    )
    across = alt.X("exposure:Q", title="expected hits, mε").axis(tickCount=6)
    title = "error in the deployment risk"
    colour = alt.Color("series:N", legend=_LEGEND).scale(
        domain=list(series), range=list(series.values())
    )
    place = across, alt.Y("error:Q", title=title).axis(format="%", tickCount=5), colour
    return svg(
        curves.mark_line().encode(*place)
        + points.mark_rule(color=INK).encode(across, alt.Y("low:Q", title=title), y2="high:Q")
        + points.mark_circle(size=30, opacity=1).encode(*place)
    )


def _search_chart(found: Reproduction) -> Markup:
    evaluators = list(dict.fromkeys(each.evaluator for each in found.searches))
    bars = rows(
        [
            {"trigger": f"{each.trigger} trigger", "by": each.evaluator, "found": each.failures}
            for each in found.searches
        ]
    )
    place = (
        alt.X("trigger:N", title=None, sort=None).axis(labelAngle=0),
        alt.XOffset("by:N", sort=evaluators),
        alt.Y("found:Q", title="distinct failures found").axis(tickCount=5),
    )
    colour = alt.Color("by:N", legend=_LEGEND).scale(domain=evaluators, range=[MUTED, WARN, ACCENT])
    return svg(
        bars.mark_bar().encode(*place, colour)
        + bars.mark_text(dy=-7, color=INK).encode(*place, alt.Text("found:Q", format=".1f"))
    )
