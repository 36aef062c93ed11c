"""Filling a page's template. A page is one file that needs no network."""

import base64
import functools
import hashlib
import math
from importlib.metadata import version
from importlib.resources import files

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from plaquemap.formats.images.units import spell_um
from plaquemap.report.pictures import png_uri


def render(template: str, **values: object) -> str:
    """Any text among the values stays text, and the browser runs no script but report.js."""
    script = (files("plaquemap.report") / "templates/report.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _environment().get_template(template)
    return page.render(values, script=script, script_sha256=digest, version=version("plaquemap"))


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("plaquemap.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "um": spell_um, "png_uri": png_uri}
    environment.tests["missing"] = pd.isna
    return environment


def number(value: float | None) -> str:
    """Three significant digits without an exponent. Counts stay whole, and a dash is no value."""
    if value is None or pd.isna(value):
        return "\N{EN DASH}"
    if isinstance(value, int) or value == 0 or math.isinf(value):
        return f"{value:,.0f}"
    exponent = int(f"{value:.2e}".partition("e")[2])  # After rounding, or 99.99 would be 100.0.
    return f"{value:,.{max(0, 2 - exponent)}f}"
