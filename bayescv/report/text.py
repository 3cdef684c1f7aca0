"""A result as plain text."""

import textwrap

import pandas as pd

from bayescv.findings import Finding, counted, merged
from bayescv.report.tables import Table, ranked_table
from bayescv.results.decisions.verdict import Verdict
from bayescv.results.record import Record

WIDTH = 96
MAX_MODELS, MAX_FINDINGS = 30, 12
ROUTINE = (
    *("noisy_rows", "audit", "flexible", "retried_fit", "no_density", "no_mean", "labels_only"),
    *("simulated_mean", "missing_response", "untested_rows", "small_sample", "ranks_by_fold"),
    "zero_weight",
)


def _printable(text: str) -> str:
    """Show control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(_printable(text), WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _aligned(table: Table) -> str:
    rows = [[_printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
    if table.n_hidden:
        lines.append(f"... and {table.n_hidden} more in result.table")
    return "\n".join([_wrapped(f"{table.title}: {table.note}"), *lines])


def summary(record: Record, table: pd.DataFrame, verdict: Verdict) -> str:
    """Give the ranked tables, the verdict and the findings."""
    blocks = [
        _aligned(ranked_table(record, table, cv, verdict, MAX_MODELS)) for cv in record.schemes
    ]
    blocks.append(_wrapped(f"Verdict: {verdict}"))
    routine = [finding for finding in record.findings if _is_routine(finding, record)]
    findings = merged([finding for finding in record.findings if finding not in routine])
    lines = [_wrapped(f"{'!' if f.serious else '-'} {f}", "  ") for f in findings[:MAX_FINDINGS]]
    if len(findings) > MAX_FINDINGS:
        lines.append(f"... and {len(findings) - MAX_FINDINGS} more in result.findings")
    if routine:
        codes = ", ".join(dict.fromkeys(finding.code for finding in routine))
        notes = counted(len(merged(routine)), "routine note")
        lines.append(_wrapped(f"{notes} in result.findings: {codes}.", "  "))
    if lines:
        blocks.append("\n".join(["Findings (bayescv.explain(code) says more):", *lines]))
    return "\n\n".join(blocks)


def _is_routine(finding: Finding, record: Record) -> bool:
    """Tell the findings of a sound run, among them any about WAIC while another scheme decides."""
    is_of_waic = finding.cv is not None and record.designs[finding.cv].in_sample
    if is_of_waic and finding.code in ("not_computed", "waic_unreliable"):
        return not record.designs[record.view(None, None)[0]].in_sample
    return finding.code in ROUTINE
