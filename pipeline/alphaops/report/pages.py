"""Renders findings as HTML that loads nothing and runs nothing."""

import json
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from alphaops import __version__
from alphaops.report.findings import MAX_PROGRAMS, Findings, Row, answer, percent


def _slots(design: str | None) -> list[tuple[str, Any, Any]]:
    """A design that is not valid is shown as far as it goes."""
    parsed = json.loads(design or "null")
    slots = parsed.items() if isinstance(parsed, dict) else ()
    return [
        (name, slot.get("choice", ""), slot.get("origin", "")) if isinstance(slot, dict) else (name, slot, "")
        for name, slot in slots
    ]


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("alphaops.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"percent": percent, "slots": _slots}
    return environment.get_template(template).render(version=__version__, **values)


def study_page(findings: Findings) -> str:
    returns = [abs(value) for program in findings.programs for value in program["returns"] or ()]
    reach = max(returns, default=0) or 0.01
    return _render("study.html", answer=answer(findings), reach=reach, most=MAX_PROGRAMS, **findings._asdict())


def index_page(studies: list[Row]) -> str:
    return _render("index.html", studies=studies)
