"""Filling the HTML templates. Everything is escaped, and pictures are embedded."""

import base64
import math
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from rsseg.core.files import replacing
from rsseg.products.report.indices import describe_index
from rsseg.version import __version__

MISSING = "\N{EN DASH}"


def render(path: Path, template: str, **context: Any) -> None:
    page = _environment().get_template(template).render(version=__version__, **context)
    with replacing(path) as partial:
        partial.write_text(page, "utf-8", errors="replace")


def data_url(picture: bytes, suffix: str = "png") -> str:
    return f"data:image/{'jpeg' if suffix == 'jpg' else suffix};base64,{base64.b64encode(picture).decode()}"


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _fixed(value: Any, places: int = 1, unit: str = "", sign: str = "") -> str:
    return f"{value:{sign}z,.{places}f}{unit}".replace("-", "\N{MINUS SIGN}") if _is_number(value) else MISSING


def _figure(value: Any) -> str:
    """About three significant digits, and all of a large number's."""
    if not _is_number(value):
        return MISSING
    if isinstance(value, int) or value == 0:
        return _fixed(value, 0)
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.2e}"
    return _fixed(value, max(2 - math.floor(math.log10(abs(value))), 0))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rsseg.products.report"),
        autoescape=True,
        undefined=jinja2.ChainableUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        fixed=_fixed,
        figure=_figure,
        percent=lambda value: _fixed(value, unit="%"),
        signed=lambda value, unit="": _fixed(value, 1, unit, "+"),
        counted=lambda count, one, many="": f"{count:,} {one if count == 1 else many or one + 's'}",
        index=describe_index,
    )
    return environment
