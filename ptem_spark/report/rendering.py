"""Fills a template. Everything from the input is escaped."""

import math
from typing import Any

import jinja2

from ptem_spark.common.run_warnings import counted
from ptem_spark.files.location import Location
from ptem_spark.results.literal import printable


def write_page(target: Location, template: str, **values: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    pages.filters["num"] = lambda value, pattern=",": (
        "–" if value is None else format(value, pattern)
    )
    pages.filters["times"] = lambda log_ratio: f"{math.exp(min(log_ratio, 20)):.1f}×"
    pages.filters["counted"] = counted
    pages.filters["literal"] = printable
    target.write(pages.get_template(template).render(values).encode(), durable=True)
