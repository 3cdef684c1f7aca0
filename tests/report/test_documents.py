import base64
import html
import re
import shutil
from functools import cache
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from sklearn.datasets import load_diabetes, load_iris, load_linnerud
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV

import bayescv as bcv
from tests.showcase import NASTY, showcase
from tests.support import point, stored


def rows_of(page):
    rows = (
        re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row)
        for row in re.findall(r"<tr>(.*?)</tr>", page, re.S)
    )
    return [[html.unescape(cell) for cell in row] for row in rows]


def shows(cells, value, error):
    """Tell whether some cell has a value and its error, to at least two digits of that error."""
    pairs = (cell.replace(",", "").split(" ± ") for cell in cells if " ± " in cell)
    return any(np.allclose(np.float64(pair), [value, error], 0, error / 19) for pair in pairs)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Give a kind of page as HTML, and the folder that it was written to, once for all tests."""

    @cache
    def write(kind):
        if kind == "notebook":
            return showcase()._repr_html_(), None
        path = showcase().report(tmp_path_factory.mktemp(kind) / f"a (b) #1.{kind}", title=NASTY)
        text = path.read_text(encoding="utf-8")
        return MarkdownIt().enable("table").render(text) if kind == "md" else text, path.parent

    return write


@pytest.mark.parametrize("kind", ["html", "md", "notebook"])
def test_numbers_and_labels_are_written_as_they_are(kind, written):
    page, result = written(kind)[0], showcase()
    assert not re.search("<script|<i>", page)
    assert html.unescape(page).index(result.verdict.headline) < html.unescape(page).index("<table")
    rows = rows_of(page)
    for _, scores in result.table.loc[NASTY].iterrows():
        assert any(shows(row, scores.elpd, scores.elpd_se) for row in rows if row[0] == NASTY)
    assert all(finding.code in page for finding in result.findings)
    if kind != "notebook":
        outlier = point(result, NASTY, "loo").isel(obs=39)
        cells = [f"{outlier[name].item():.2f}" for name in ("pareto_k", "elpd_first", "elpd")]
        assert ["<i>39$", *cells] in [row[:4] for row in rows]
        assert all(
            fact in page for fact in ("seed 0", "trained on 30 rows", "repeated 2 times", "numpy")
        )


def test_html_is_one_file_whose_figures_hold_the_labels_as_text(written):
    page, folder = written("html")
    assert len(list(folder.iterdir())) == 1
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    figures = [
        ElementTree.fromstring(base64.b64decode(data))
        for data in re.findall(r'base64,([^"]*)"', page)
    ]
    assert any("<i>39$" in list(figure.itertext()) for figure in figures)


def test_markdown_links_to_its_own_figures(written, tmp_path):
    page, folder = written("md")
    links = re.findall(r'<img src="([^"]*)"', page)
    assert {folder / unquote(link) for link in links} == set(folder.glob("*/*"))
    assert len(links) >= 8
    with pytest.raises(bcv.InputError, match=r"\.html or \.md"):
        showcase().report(tmp_path / "report.pdf")


@pytest.mark.parametrize("kind", ["classes", "bare draws", "impossible row"])
def test_sparse_results_still_make_a_report(kind, tmp_path):
    log_lik = np.random.default_rng(0).normal(-1, 0.1, (200, 9))
    if kind == "classes":
        result = bcv.compare(
            {"m": LogisticRegression(max_iter=999)}, *load_iris(return_X_y=True), cv=3
        )
    else:
        others = {"bad": stored(np.where(np.arange(9) == 2, -np.inf, log_lik))}
        result = bcv.compare({"m": stored(log_lik)} | (others if kind == "impossible row" else {}))
    cells = [
        row[1] for row in rows_of(result.report(tmp_path / "r.html").read_text(encoding="utf-8"))
    ]
    assert shows(cells, result.table.elpd.iloc[0], result.table.elpd_se.iloc[0])


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 360])
def test_a_browser_shows_it_offline_with_no_error_and_no_sideways_scroll(width, tmp_path):
    from playwright.sync_api import sync_playwright

    address, trouble = showcase().report(tmp_path / "r.html").as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 800})
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.on("request", lambda r: r.url.startswith((address, "data:")) or trouble.append(r.url))
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert NASTY in page.inner_text("body")
    assert trouble == []


@pytest.mark.parametrize("kind", ["html", "md"])
def test_a_crowded_report_says_what_was_compared_and_ends_with_all_scores(kind, tmp_path):
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    ridges = bcv.family(Ridge(), {"alpha": np.logspace(3, -3, 15)})
    search = GridSearchCV(Ridge(), {"alpha": [1000, 0.1]})
    models = {"ridge": ridges, "tuned": bcv.Select(ridges), "<b>search": search}
    result = bcv.compare(models, X, y, cv=3, n_jobs=1)

    def page_of(result):
        text = result.report(tmp_path / f"r.{kind}").read_text(encoding="utf-8")
        return MarkdownIt().enable("table").render(text) if kind == "md" else text

    page = page_of(result)
    assert "<b>" not in page
    lead, rest = page.split("All scores</h2>")
    leaders = [row[0] for row in rows_of(lead)[1:]]
    always = {result.select(), "tuned", "<b>search"}
    assert set(leaders) == always | set(result.differences().index[:6])
    assert {row[0] for row in rows_of(rest)[1:]} == set(result.table.index.unique("model"))
    lead = html.unescape(lead)
    assert lead.index("The family ridge") < lead.index("The leading models'")
    for fact in ("of target on 442 rows", "15 models, with alpha = 1000, 372.8,", "GridSearchCV("):
        assert fact in lead
    assert f"From all rows it chose '{result.fits['tuned'].best_label_}'" in lead
    assert "From all rows it chose 'alpha=0.1', as in 100% of the outer folds." in lead

    result.save(tmp_path / "r.nc")
    loaded = html.unescape(page_of(bcv.load(tmp_path / "r.nc")))
    assert "Most often it chose 'alpha=0.1', in 100% of the outer folds." in loaded


def test_a_report_scores_each_output(tmp_path):
    X, y = load_linnerud(return_X_y=True, as_frame=True)
    result = bcv.compare({"m": Ridge(), "flat": Ridge(1e9)}, X, y, cv=3, rank_by="rmse")
    rows = {row[0]: row for row in rows_of(result.report(tmp_path / "r.html").read_text("utf-8"))}
    for name, scores in result.by_output().xs(result.select(), level="model").iterrows():
        assert shows(rows[name], scores.rmse, scores.rmse_se)


@pytest.mark.parametrize("metric", ["roc_auc", "roc_auc_ovr", "accuracy"])
def test_a_level_at_chance_is_explained_under_any_name(metric, tmp_path):
    X, y = load_linnerud(return_X_y=True)
    models = {"m": LogisticRegression(), "flat": LogisticRegression(fit_intercept=False)}
    metrics = {"mine": get_scorer(metric)}
    result = bcv.compare(models, X, y[:, 0] > 176, cv=2, metrics=metrics, rank_by="mine")
    page = result.report(tmp_path / "r.md").read_text("utf-8")
    assert ("knows nothing scores 0.5 by" in page) == (metric != "accuracy")
