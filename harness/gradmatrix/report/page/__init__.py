"""index.html: one file that opens from disk with no network."""

from __future__ import annotations

from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from gradmatrix.report.overview import STATUSES, Overview, moment, upgrades
from gradmatrix.report.page.payload import pack
from gradmatrix.report.page.sections import Links, gaps, hot_spots, versions
from gradmatrix.report.text import brief, counted, listed, visible

# Longer lists are cut, with a line that says so. The grid has every result.
MAX_ITEMS = 100


def render_page(overview: Overview) -> str:
    environment = Environment(
        loader=PackageLoader(__name__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = (brief, counted, listed, moment, upgrades)
    environment.filters.update({helper.__name__: helper for helper in helpers})
    links = Links()
    # The template makes the links as it renders, and asks for the data, which holds them, last.
    return environment.get_template("index.html").render(
        overview=overview,
        run=overview.run,
        statuses=[status for status in STATUSES if overview.counts[status]],
        hot_spots=hot_spots(overview.run),
        gaps=gaps(overview.run),
        versions=versions(overview.run),
        links=links,
        limit=MAX_ITEMS,
        asset=_asset,
        pack=lambda: pack(overview, links.groups),
    )


def _asset(name: str) -> Markup:
    return Markup((files(__name__) / "assets" / name).read_text(encoding="utf-8"))


def _visible(value: object) -> object:
    # Markup comes from an asset or from a macro, whose own values have been through here.
    return visible(value) if type(value) is str else value
