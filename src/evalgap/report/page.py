"""Self-contained HTML pages. Every value is escaped unless it is marked as markup."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evalgap import figures
from evalgap.version import __version__


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("evalgap.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shown = ("percent", "exact_percent", "upper_percent", "percent_range", "counted")
    environment.globals.update(
        {name: getattr(figures, name) for name in shown}, version=__version__
    )
    return environment


def render_fragment(template: str, **values: Any) -> str:
    """The template with its styles, which touch nothing else on a notebook's page."""
    return _environment().get_template("fragment.html").render(content=template, **values)


def render_page(template: str, title: str, **values: Any) -> str:
    return _environment().get_template("page.html").render(content=template, title=title, **values)
