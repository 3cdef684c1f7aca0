"""The examples, the manual's code and the quick benchmarks all run."""

import multiprocessing
import re
import subprocess
import sys

import pytest

from tests.studies.scripts import run_script
from tests.support import ROOT

pytestmark = pytest.mark.slow
EXAMPLES = ROOT / "examples"
# CI runs the first two from an installed wheel, and the last in tests/ecosystem.
ELSEWHERE = ("quickstart.py", "html_report.py", "forecast.py")
SCRIPTS = sorted(script for script in EXAMPLES.glob("*.py") if script.name not in ELSEWHERE)
PAGES = [
    page
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))
    if "```python" in page.read_text()
]


def run(folder, script):
    """Give a script's output. It runs in a process of its own, which has its imports done."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["bayescv", "bambi", "nutpie", "matplotlib.pyplot"])
    process = context.Process(target=run_script, args=(script, folder))
    process.start()
    process.join()
    assert process.exitcode == 0, (folder / "errors.txt").read_text()
    return (folder / "output.txt").read_text()


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_script(script, tmp_path):
    assert run(tmp_path, script)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.name)
def test_notebook(path):
    import nbclient
    import nbformat

    cells = nbclient.execute(nbformat.read(path, 4)).cells
    shown = [
        output.get("data", {}).get("text/html", "")
        for c in cells
        for output in c.get("outputs", [])
    ]
    assert any('class="bayescv' in page for page in shown)
    assert path.stat().st_size < 150_000


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda path: path.name)
def test_manual(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S)))
    run(tmp_path, script)


@pytest.mark.parametrize("name", ["kfold", "double_cv", "stored_draws", "memory"])
def test_a_benchmark_agrees_with_its_peer(name, tmp_path):
    command = [sys.executable, EXAMPLES / "benchmarks" / f"{name}.py", "--small"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "GiB" in done.stdout
