"""Reports in HTML and Markdown, and the table that a notebook shows."""

import base64
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from bayescv.errors import InputError
from bayescv.files import replacing
from bayescv.findings import merged
from bayescv.report.contents import described
from bayescv.report.leads import Lead
from bayescv.report.methods import methods
from bayescv.report.pls import calibration_lead
from bayescv.report.tables import (
    MANY,
    N_LEADING,
    flagged_tables,
    horizon_tables,
    output_tables,
    ranked_table,
)
from bayescv.results.decisions.verdict import Verdict
from bayescv.results.fits import Fits
from bayescv.results.record import Record

MAX_IN_REPORT, MAX_IN_NOTEBOOK = 200, 30


@dataclass(frozen=True)
class Subject:
    """One result in a report. It has a name if it is among the outcomes of an experiment."""

    name: str | None
    record: Record
    table: pd.DataFrame
    verdict: Verdict
    effect: pd.DataFrame | None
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


def write_document(path: Path, subjects: Sequence[Subject], title: str, notes: str | None) -> Path:
    """Write a report, and its figures if they are files of their own."""
    if not isinstance(notes, str | None):
        raise InputError(f"notes must be text, not of type {type(notes).__name__}.")
    path = path.expanduser()
    if path.suffix.lower() not in (".html", ".htm", ".md"):
        raise InputError(f"A report's name must end in .html or .md, unlike {path.name!r}.")
    markdown = path.suffix.lower() == ".md"
    files: dict[str, str] = {}

    def source_of(svg: str) -> str:
        if not markdown:
            return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
        file = f"{path.stem}_files/figure-{len(files) + 1}.svg"
        files[file] = svg
        return _Link(quote(file))

    template = _environment(markdown).get_template("report.md" if markdown else "report.html")
    parts = [_part(subject, source_of) for subject in subjects]
    page = template.render(title=title, notes=_paragraphs(notes or ""), parts=parts)
    for name, content in (files | {path.name: page}).items():
        with replacing(path.parent / name) as scratch:
            scratch.write_text(content, encoding="utf-8")
    return path


def _level_at_chance(record: Record, metric: str | None) -> str | None:
    if metric is None or (chance := record.metrics[metric].chance) is None:
        return None
    return f"A model that knows nothing scores {chance:g} by {record.title(metric)}."


def _part(subject: Subject, source_of: Callable[[str], str]) -> dict[str, Any]:
    """Give all that a report says of one result. `source_of` turns an SVG into its address."""
    from bayescv.report.effects import decision
    from bayescv.report.figures import draw_figures

    record, table, verdict, fits = subject.record, subject.table, subject.verdict, subject.fits
    choices = {label: None if fits is None else fits.choice(label) for label in record.choosers}
    lead, exhibits = (
        (calibration_lead(record, verdict, choices), [])
        if subject.effect is None
        else decision(subject.effect, record.settings.get("response"))
    )
    drawn = draw_figures(record, verdict, [exhibit.figure for exhibit in exhibits])
    figures = [{"caption": caption, "source": source_of(svg)} for caption, svg in drawn]
    is_crowded = len(record.models) > MANY
    content = _content(record, table, verdict, N_LEADING if is_crowded else MANY)
    content["tables"] += [*output_tables(record, verdict), *horizon_tables(record)]
    return content | {
        "name": subject.name,
        "lead": lead or Lead(verdict.headline, verdict.details),
        "level_at_chance": _level_at_chance(record, verdict.metric),
        "is_verdict_below": lead is not None,
        "exhibits": list(zip(exhibits, figures, strict=False)),
        "figures": figures[len(exhibits) :],
        "models": described(record, choices),
        "flagged": flagged_tables(record),
        "methods": methods(record),
        "full_tables": _content(record, table, verdict, MAX_IN_REPORT)["tables"]
        if is_crowded
        else [],
    }
