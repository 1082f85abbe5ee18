"""Filling the HTML templates. Every value is escaped, and a page loads nothing from outside itself."""

import contextlib
import functools
from typing import TYPE_CHECKING, Any

from plumbench.reports import wording
from plumbench.reports.plots import Axis

if TYPE_CHECKING:
    import jinja2


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    class CompiledTemplates(jinja2.FileSystemBytecodeCache):
        """Compiling takes several times as long as filling in."""

        def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
            with contextlib.suppress(OSError):
                super().dump_bytecode(bucket)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("plumbench.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with contextlib.suppress(OSError, RuntimeError):  # no temporary folder of the user's own
        environment.bytecode_cache = CompiledTemplates(pattern=f"plumbench-{jinja2.__version__}-%s.cache")
    environment.filters.update(number=wording.number, interval=wording.interval)
    environment.globals.update(Axis=Axis, wording=wording)
    return environment


def render_page(template: str, **context: Any) -> str:
    """`template` is a file of templates/ that extends base.html."""
    return wording.printable(_environment().get_template(template).render(context))
