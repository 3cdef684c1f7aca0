"""Reports in HTML and Markdown, and the table that a notebook shows."""

import base64
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from bayescv.errors import InputError
from bayescv.files import replacing
from bayescv.findings import merged
from bayescv.report.contents import described
from bayescv.report.methods import methods
from bayescv.report.tables import MANY, N_LEADING, flagged_tables, output_tables, ranked_table
from bayescv.results.decisions.verdict import Verdict
from bayescv.results.fits import Fits
from bayescv.results.record import Record

MAX_IN_REPORT, MAX_IN_NOTEBOOK = 200, 30


@dataclass(frozen=True)
class Extras:
    """What a report says beyond the record: the author's part, and what needs the fits."""

    title: str
    effect: pd.DataFrame | None
    notes: str | None
    fits: Fits | None


class _Link(str):
    """A percent-encoded path, which needs no more escaping."""


def _as_entity(match: re.Match[str]) -> str:
    return f"{match[1] or ''}&#{ord(match[2])};"


def escape_markdown(value: Any) -> str:
    """Write characters that Markdown, its tables, its mathematics or HTML would act on as text."""
    if isinstance(value, _Link):
        return value
    text = re.sub(r"[&<>|$~]", lambda match: f"&#{ord(match[0])};", " ".join(str(value).split()))
    # At the start of a line these would begin a list, a rule or a heading's underline.
    text = re.sub(r"^(\d+(?=[.)](?: |$)))?([-+=.)])(?=[-= ]|$)", _as_entity, text)
    # An underscore inside a word is never emphasis.
    return re.sub(r"[\\`*\[\]]|(?<!&)#|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


@cache
def _environment(markdown: bool) -> Environment:
    return Environment(
        loader=PackageLoader("bayescv.report"),
        autoescape=not markdown,
        finalize=escape_markdown if markdown else None,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def _content(record: Record, table: pd.DataFrame, verdict: Verdict, most: int) -> dict[str, Any]:
    schemes = sorted(record.schemes, key=lambda cv: cv != verdict.cv)
    return {
        "verdict": verdict,
        "tables": [ranked_table(record, table, cv, verdict, most) for cv in schemes],
        "findings": merged(record.findings),
    }


def render_inline(record: Record, table: pd.DataFrame, verdict: Verdict) -> str:
    """Give the HTML fragment for a notebook."""
    template = _environment(markdown=False).get_template("inline.html")
    return template.render(_content(record, table, verdict, MAX_IN_NOTEBOOK))


def _paragraphs(text: str) -> list[list[str]]:
    """Give the lines of each paragraph."""
    blocks = re.split(r"\n\s*\n", text.strip())
    return [block.splitlines() for block in blocks if block]


def write_document(
    path: Path, record: Record, table: pd.DataFrame, verdict: Verdict, extras: Extras
) -> Path:
    """Write a report, and its figures if they are files of their own."""
    if not isinstance(extras.notes, str | None):
        raise InputError(f"notes must be text, not of type {type(extras.notes).__name__}.")
    path = path.expanduser()
    for name, content in _render(record, table, verdict, path.name, extras).items():
        with replacing(path.parent / name) as scratch:
            scratch.write_text(content, encoding="utf-8")
    return path


def _render(
    record: Record, table: pd.DataFrame, verdict: Verdict, name: str, extras: Extras
) -> dict[str, str]:
    """Give the files of a report by their relative paths, the one called `name` last."""
    from bayescv.report.effects import decision
    from bayescv.report.figures import draw_figures

    path = PurePath(name)
    if path.suffix.lower() not in (".html", ".htm", ".md"):
        raise InputError(f"A report's name must end in .html or .md, unlike {name!r}.")
    markdown = path.suffix.lower() == ".md"
    response = record.settings.get("response")
    decided = None if extras.effect is None else decision(extras.effect, response)
    first = [] if decided is None else [(decided.caption, decided.plot, decided.height)]
    files, figures = {}, []
    for number, (caption, svg) in enumerate(draw_figures(record, verdict, first), start=1):
        if markdown:
            file = f"{path.stem}_files/figure-{number}.svg"
            files[file] = svg
            source: str = _Link(quote(file))
        else:
            source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
        figures.append({"caption": caption, "source": source})
    template = _environment(markdown).get_template("report.md" if markdown else "report.html")
    fits = extras.fits
    choices = {label: None if fits is None else fits.choice(label) for label in record.choosers}
    is_crowded = len(record.models) > MANY
    content = _content(record, table, verdict, N_LEADING if is_crowded else MANY)
    content["tables"] += output_tables(record, verdict)
    content |= {
        "title": extras.title,
        "decision": decided,
        "decision_figure": figures.pop(0) if first else None,
        "notes": _paragraphs(extras.notes or ""),
        "figures": figures,
        "models": described(record, choices),
        "flagged": flagged_tables(record),
        "methods": methods(record),
        "full_tables": _content(record, table, verdict, MAX_IN_REPORT)["tables"]
        if is_crowded
        else [],
    }
    return files | {name: template.render(content)}
