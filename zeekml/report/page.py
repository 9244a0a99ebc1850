"""Rendering a page, with all that it needs inside it."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs


def render(template: str, **values: Any) -> str:
    pages = Environment(loader=PackageLoader("zeekml.report"), autoescape=True, undefined=StrictUndefined)
    return pages.get_template(template).render(plotly=get_plotlyjs(), **values)
