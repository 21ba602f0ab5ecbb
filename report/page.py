"""This module renders the report as one HTML file, with its scripts, styles and data inside."""

import hashlib
import secrets
from base64 import b64encode
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from evogrove.engine.errors import UserError
from evogrove.report.palette import PALETTES

_FOLDER = Path(__file__).with_name("templates")
_TEMPLATES = Environment(
    loader=FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["thousands"] = "{:,}".format


@dataclass(frozen=True)
class ReportPage:
    title: str
    body: str  # HTML
    data: str  # for the scripts: JSON, gzipped, in base64

    @cached_property
    def version(self) -> str:
        return hashlib.sha256((self.body + self.data).encode()).hexdigest()[:16]


def render_body(**values: Any) -> str:
    return _TEMPLATES.get_template("body.html.jinja").render(values)


@cache
def _scripts() -> tuple[str, str]:
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    own = ("plots.js", "inspector.js", "page.js")
    return plotly, "\n".join((_FOLDER / name).read_text(encoding="utf-8") for name in own)


def render_page(report: ReportPage, *, live: bool = False) -> str:
    """Render the page, which may run only its own scripts and fetch only its live updates."""
    digests = (b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in _scripts())
    policy = [
        "default-src 'none'",
        "script-src " + " ".join(f"'sha256-{digest}'" for digest in digests),
        "style-src 'unsafe-inline'",
        "img-src data:",
        *(["connect-src 'self'"] if live else []),
    ]
    return _TEMPLATES.get_template("page.html.jinja").render(
        report=report,
        live=live,
        policy="; ".join(policy),
        palettes=PALETTES,
        style=(_FOLDER / "report.css").read_text(encoding="utf-8"),
        scripts=_scripts(),
    )


def write_page(report: ReportPage, path: Path) -> None:
    """Write the page atomically, so that a reader finds the whole of the old or the new file."""
    draft = path.with_name(f".{secrets.token_hex(4)}.html")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(render_page(report), encoding="utf-8")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write the report to {path}: {error.strerror}.") from error
