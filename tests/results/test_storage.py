import json

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayescv as bcv
from bayescv.results import storage
from tests.showcase import showcase
from tests.support import FILES, regression


def test_a_loaded_result_is_the_same(tmp_path):
    result = showcase()
    loaded = bcv.load(result.save(tmp_path / "result.nc"))
    pd.testing.assert_frame_equal(loaded.table, result.table, check_exact=True)
    pd.testing.assert_frame_equal(loaded.choices, result.choices)
    xr.testing.assert_identical(loaded.pointwise, result.pointwise)
    assert loaded.findings == result.findings
    assert (
        loaded.report(tmp_path / "a.html").read_text()
        == result.report(tmp_path / "b.html").read_text()
    )
    with pytest.raises(bcv.InputError, match="no fits"):
        loaded.fits["nested"]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-03-20", periods=12, tz="Europe/Oslo"),
        pd.date_range("2020-03-20", periods=12, unit="s"),
        pd.period_range("2020", periods=12, freq="M"),
        pd.Index([5, 3, 3] * 4),
        pd.Index([1, "b", 2.5] * 4),
        pd.MultiIndex.from_product([["a", "b"], range(6)]),
    ],
)
def test_row_labels_survive(index, tmp_path):
    X, y = regression(12)
    result = bcv.compare({"m": bcv.BayesianLinear()}, X, pd.Series(np.r_[30, y[1:]], index))
    loaded = bcv.load(result.save(tmp_path / "result.nc"))
    xr.testing.assert_identical(loaded.pointwise, result.pointwise)
    assert any(finding.rows for finding in result.findings)
    assert loaded.findings == result.findings


def test_a_file_of_format_1_keeps_opening(tmp_path):
    loaded = bcv.load(FILES / "format-1.nc")
    expected = json.loads((FILES / "format-1.json").read_text())
    for column, values in expected["table"].items():
        np.testing.assert_allclose(loaded.table[column], values, rtol=1e-12, err_msg=column)
    assert [finding.code for finding in loaded.findings] == expected["findings"]
    assert loaded.choices.choice.tolist() == expected["choices"]
    assert loaded.report(tmp_path / "report.html").read_text().count("<figure>") >= 8


def test_files_that_are_not_whole_results_are_refused(tmp_path):
    whole, path = (FILES / "format-1.nc").read_bytes(), tmp_path / "file.nc"
    middle = len(whole) * 3 // 4
    for content in (
        b"",
        b"model,elpd\n",
        whole[:middle],
        whole[:middle] + b"?" * 99 + whole[middle + 99 :],
    ):
        path.write_bytes(content)
        with pytest.raises(bcv.InputError, match="truncated, damaged or not"):
            bcv.load(path)
    xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(bcv.InputError, match="not a bayescv result"):
        bcv.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(bcv.InputError, match=r"version 99.*Upgrade"):
        bcv.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(record, path):
        path.write_bytes(b"half")
        raise OSError("disk full")

    path = showcase().save(tmp_path / "result.nc")
    before = path.read_bytes()
    monkeypatch.setattr(storage, "write", fail)
    with pytest.raises(OSError, match="disk full"):
        showcase().save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]
