"""Altair charts as inline SVG, coloured by the page's styles so that dark mode and print work."""

import altair as alt
import vl_convert
from markupsafe import Markup

# The page's styles redefine these for dark mode.
INK, MUTED, GRID = "var(--ink)", "var(--muted)", "var(--line)"
ACCENT, GOOD, WARN, BAD = "var(--accent)", "var(--good)", "var(--warn)", "var(--bad)"
# Narrow enough to stay legible when a phone shows it at full width.
WIDTH, HEIGHT = 310, 230


def svg(chart: alt.Chart | alt.LayerChart) -> Markup:
    text = {"labelColor": MUTED, "titleColor": INK, "labelFontSize": 11, "titleFontSize": 12}
    themed = (
        chart.properties(width=WIDTH, height=HEIGHT)
        .configure(background="transparent", font="sans-serif")
        .configure_view(stroke=None)
        .configure_axis(gridColor=GRID, domainColor=MUTED, tickColor=MUTED, **text)
        .configure_legend(orient="bottom", direction="vertical", labelLimit=WIDTH, **text)
    )
    # Vega escapes the text in a chart, and with no base URL allowed it fetches nothing.
    drawn = vl_convert.vegalite_to_svg(themed.to_dict(), allowed_base_urls=[])
    # Inline SVG needs no namespaces, and without them the page names no address at all.
    for namespace in (
        ' xmlns="http://www.w3.org/2000/svg"',
        ' xmlns:xlink="http://www.w3.org/1999/xlink"',
    ):
        drawn = drawn.replace(namespace, "", 1)
    return Markup(drawn)


def rows(records: list[dict[str, object]]) -> alt.Chart:
    return alt.Chart({"values": records})
