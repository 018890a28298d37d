"""Writes the HTML reports into the home."""

from functools import partial
from pathlib import Path

import duckdb

from alphaops.report import findings, pages
from alphaops_resources import warehouse
from alphaops_resources.home import Home, write_atomically


def report_path(home: Home, study: str | None) -> Path:
    return home.reports / f"{study or 'index'}.html"


def write_reports(home: Home, connection: duckdb.DuckDBPyConnection, only: str | None) -> list[Path]:
    """The report of one study or of all, any that is missing, and the index."""
    query = partial(warehouse.rows, connection.execute("SET TimeZone = 'UTC'"))
    studies = query("FROM studies WHERE revision IS NOT NULL ORDER BY study")
    names = [row["study"] for row in studies]
    due = [name for name in names if only in (None, name) or not report_path(home, name).exists()]
    rendered = {report_path(home, name): pages.study_page(findings.find(query, name)) for name in due}
    rendered[report_path(home, None)] = pages.index_page(studies)
    for path, html in rendered.items():
        write_atomically(path, html.encode(errors="replace"))
    return list(rendered)
