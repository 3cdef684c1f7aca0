"""A result as plain text."""

import textwrap

import pandas as pd

from bayescv.findings import GLOSSARY, merged
from bayescv.report.tables import Table, ranked_table
from bayescv.results.record import Record
from bayescv.results.verdict import Verdict

WIDTH = 96
MAX_MODELS, MAX_FINDINGS = 30, 12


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
    if findings := merged(record.findings):
        lines = [
            _wrapped(f"{'!' if f.serious else '-'} {f}", "  ") for f in findings[:MAX_FINDINGS]
        ]
        if len(findings) > MAX_FINDINGS:
            lines.append(f"... and {len(findings) - MAX_FINDINGS} more in result.findings")
        blocks.append("\n".join([f"Findings (explained in {GLOSSARY}):", *lines]))
    return "\n\n".join(blocks)
