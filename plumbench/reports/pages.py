"""Filling the HTML templates. Every value is escaped, and a page loads nothing from outside itself."""

import functools
from typing import TYPE_CHECKING, Any

from plumbench.reports import wording
from plumbench.reports.plots import Axis

if TYPE_CHECKING:
    import jinja2


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("plumbench.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=wording.number, interval=wording.interval)
    environment.globals.update(Axis=Axis, wording=wording)
    return environment


def render_page(template: str, **context: Any) -> str:
    """`template` is a file of templates/ that extends base.html."""
    return wording.printable(_environment().get_template(template).render(context))
