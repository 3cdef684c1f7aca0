"""One report on several outcomes, and the forest plot."""

import base64
import html
import re
from functools import cache
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayescv as bcv
from bayescv.report.effects import decision

ARMS, SEGMENTS = ["<i>control", "_$x^$ | *a*"], ["<script>new", "old $\\frac$ [b](c)"]
NAMES = ["../<b>visits # _a_", "churn $y$"]


def cells(X):
    treated, new = X.arm == ARMS[1], X["<u>kind"] == SEGMENTS[0]
    return np.column_stack([treated, new, treated & new]).astype(float)


@cache
def outcomes():
    """The arm adds 3 to the first outcome for the new and -1 for the old, and 1 to the second."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"arm": np.tile(ARMS, 200), "<u>kind": np.repeat(SEGMENTS, 200)})
    model = make_pipeline(FunctionTransformer(cells), bcv.BayesianLinear(1e-6))
    noise = rng.normal(size=(400, 1)) / 2
    # The second outcome has the same noise in both segments, so their effects are equal.
    ys = cells(X) @ [-1, 0, 4] + noise[:, 0], cells(X)[:, 0] + np.tile(noise[:200, 0], 2)
    results = (bcv.compare({"m": model}, X, 10 + y, cv=2, n_jobs=1) for y in ys)
    return dict(zip(NAMES, results, strict=True))


def by_segment(number, **options):
    return outcomes()[NAMES[number]].effect("arm", by="<u>kind", **options)


@pytest.mark.parametrize("kind", ["html", "md"])
def test_each_decision_comes_first_and_names_stay_text(kind, tmp_path):
    effects = {NAMES[0]: by_segment(0), NAMES[1]: by_segment(1, higher_is_better=False)}
    path = bcv.write_report(tmp_path / f"r.{kind}", outcomes(), effects, "A note.")
    text = path.read_text(encoding="utf-8")
    page = MarkdownIt().enable("table").render(text) if kind == "md" else text
    assert not re.search("<(script|i|b|u|em|a)[ >]", page)
    top = html.unescape(page[: page.index("<table")])
    marks = [
        NAMES[0],
        f"Choose “{ARMS[1]}”",
        f"higher for “{SEGMENTS[0]}” than for “{SEGMENTS[1]}”",
        f"For “{SEGMENTS[1]}”, “{ARMS[0]}” is best",
        NAMES[1],
        f"Choose “{ARMS[0]}”",
        "do not show that any effect depends on <u>kind",
        "A note.",
    ]
    places = [top.index(mark) for mark in marks]
    assert places == sorted(places)
    gap = effects[NAMES[0]].iloc[-1]
    assert f">{gap.segment_low:+.2f} to {gap.segment_high:+.2f}<" in page
    assert page.count(">Methods</h3>") == 2
    links = re.findall(r'<img src="([^"]*)"', page)
    if kind == "md":
        files = [tmp_path / unquote(link) for link in links]
        assert sorted([path, *files]) == sorted(p for p in tmp_path.rglob("*") if p.is_file())
        forest = files[1].read_bytes()
    else:
        forest = base64.b64decode(links[1].split(",")[1])
    assert {*SEGMENTS, ARMS[1]} <= set(ElementTree.fromstring(forest).itertext())


def test_a_column_serves_every_outcome_and_none_gives_the_verdicts(tmp_path):
    page = bcv.write_report(tmp_path / "r.html", outcomes(), "arm").read_text(encoding="utf-8")
    headlines = re.findall('"headline">(.*?)<', page)
    alone = [decision(result.effect("arm"), None)[0].headline for result in outcomes().values()]
    assert list(map(html.unescape, headlines)) == alone
    page = bcv.write_report(tmp_path / "r.html", outcomes()).read_text(encoding="utf-8")
    assert re.findall('"headline">(.*?)<', page) == ["Only one model was scored."] * 2


def test_refusals(tmp_path):
    table, first = by_segment(0), NAMES[0]
    for results, effect, cause in [
        (outcomes()[first], None, "as a dict"),
        ({}, None, "at least one"),
        (outcomes(), table, "one outcome"),
        (outcomes(), {"absent": "arm"}, "names 'absent'"),
        (outcomes(), "absent", "Outcome '../<b>visits"),
        (outcomes(), {first: table.iloc[:2]}, "whole table"),
        (outcomes(), {first: table.iloc[::-1]}, "whole table"),
    ]:
        with pytest.raises(bcv.InputError, match=cause):
            bcv.write_report(tmp_path / "r.md", results, effect)
    assert not list(tmp_path.iterdir())


def test_each_interval_lies_beside_its_segment():
    table, figure = by_segment(0), Figure()
    ax = outcomes()[NAMES[0]].plot.effect(table, figure.subplots())
    figure.draw_without_rendering()
    lines = np.array(ax.collections[0].get_segments())
    np.testing.assert_allclose(lines[..., 0], table[["low", "high"]].iloc[1::2])
    np.testing.assert_allclose(lines[:, 0, 1], ax.get_yticks())
    assert ax.get_yticklabels()[0].get_text() == table.index[0][0]


def test_a_decision_for_some_rows_is_not_passed_off_as_one_for_all():
    table = outcomes()[NAMES[0]].effect("arm", among=np.arange(400) < 200)
    assert decision(table, None)[0].headline.startswith("For the 200 chosen rows alone. Choose")
    with pytest.raises(bcv.InputError, match="whole table"):
        decision(by_segment(0).loc[SEGMENTS[0]], None)
