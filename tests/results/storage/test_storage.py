import datetime
import json
import re
from decimal import Decimal

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dateutil import tz

import bayescv as bcv
from bayescv.results import storage
from bayescv.results.storage.labels import decode_index, decode_label, encode_index, encode_label
from tests.showcase import NASTY, showcase
from tests.support import FILES, regression


def days(start="2024-03-26 09:00", **options):
    """By default, these span a change to summer time."""
    return pd.date_range(start, periods=12, **options)


def days_of(year):
    return pd.DatetimeIndex(np.datetime64(f"{year:04d}-01-01") + np.arange(12))


def test_a_loaded_result_is_the_same(tmp_path):
    result = showcase()
    loaded = bcv.load(result.save(tmp_path / "result.nc"))
    pd.testing.assert_frame_equal(loaded.table, result.table, check_exact=True)
    pd.testing.assert_frame_equal(loaded.choices, result.choices)
    xr.testing.assert_identical(loaded.pointwise, result.pointwise)
    assert loaded.findings == result.findings
    # Only a result with its fits knows what Select chose from all rows.
    first, second = (
        re.sub(
            r"(From all rows|Most often) it chose.*",
            "",
            one.report(tmp_path / "a.html").read_text(),
        )
        for one in (loaded, result)
    )
    assert first == second
    with pytest.raises(bcv.InputError, match="no fits"):
        loaded.fits["nested"]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-03-20", periods=12, tz="Europe/Oslo"),
        pd.date_range("2020-03-20", periods=12, unit="s"),
        days(tz=tz.tzoffset("BRST", -10800)),
        days(tz="dateutil/Europe/Oslo"),
        days_of(1500),
        days_of(20000),
        pd.period_range("2020", periods=12, freq="M"),
        pd.Index([5, 3, 3] * 4),
        pd.Index([1, "b", 2.5] * 4),
        pd.MultiIndex.from_product([["a", "b"], range(6)]),
        pd.Index(pd.date_range("2020", periods=12).date),
        pd.Index(pd.date_range("2020", periods=12).date, dtype="date32[pyarrow]"),
        pd.Index(pd.date_range("2020", periods=12, tz="Europe/Oslo"), dtype=object),
        pd.IntervalIndex.from_arrays(np.arange(12), np.arange(12) + 2.5, closed="left"),
        pd.interval_range(pd.Timestamp("2020", tz="UTC"), periods=12),
        pd.CategoricalIndex(pd.cut(np.arange(12), 4)),
        pd.Index([("a", i, (1.5, None)) for i in range(12)], tupleize_cols=False),
        pd.Index([Decimal(i) / 4 for i in range(11)] + [pd.Period("2020-03")]),
        pd.timedelta_range("1h", periods=12),
        pd.Index([True, False] * 6),
        pd.Index(["\0 模型 \ud800", *"abcdefghijk"], dtype=object),
    ],
)
def test_row_labels_survive(index, tmp_path):
    X, y = regression(12)
    y = pd.Series(np.r_[30, y[1:]], index)
    result = bcv.compare({"m": bcv.BayesianLinear()}, X, y, cv=bcv.WAIC())
    loaded = bcv.load(result.save(tmp_path / "result.nc"))
    xr.testing.assert_identical(loaded.pointwise, result.pointwise)
    assert any(finding.rows for finding in result.findings)
    assert loaded.findings == result.findings
    assert list(map(type, loaded._record.labels)) == list(map(type, result._record.labels))


def through_json(stored):
    return json.loads(json.dumps(stored))


@pytest.mark.parametrize(
    "zone",
    [
        tz.tzutc(),
        tz.tzlocal(),
        tz.tzoffset(None, 3723),
        tz.gettz("America/New_York"),
        datetime.timezone(-datetime.timedelta(hours=3, minutes=30)),
        datetime.timezone(datetime.timedelta(hours=5), "CET"),
        "Europe/Oslo",
    ],
    ids=str,
)
@pytest.mark.parametrize("start", ["2024-10-26 22:30", "1850-01-01"])
def test_times_keep_their_instant_and_their_clock(zone, start):
    times = days(start, freq="30min", tz="UTC").tz_convert(zone)
    for index in (times, times.astype(object), times.insert(0, pd.NaT)):
        loaded = decode_index(through_json(encode_index(index)))
        assert [one.isoformat() for one in loaded] == [one.isoformat() for one in index]
    spans = pd.IntervalIndex.from_breaks(times)
    assert list(decode_index(through_json(encode_index(spans)))) == list(spans)


@pytest.mark.parametrize(
    "label",
    [
        days_of(-500)[0],
        days_of(20000).tz_localize("UTC")[0],
        days_of(20000).to_period("Q-MAR")[0],
        days_of(850).to_period("2D")[0],
        pd.Timestamp("2024-01-01 00:00:00.000000001", tz=tz.tzoffset(None, 7200)),
        datetime.datetime(2024, 7, 1, tzinfo=tz.tzstr("EST5EDT")),
        np.datetime64("1500-01-01"),
        np.timedelta64(5, "ns"),
        pd.Timedelta(np.timedelta64(-(10**11), "s")),
        datetime.timedelta(days=-(10**6), seconds=1.5),
    ],
    ids=lambda label: type(label).__name__,
)
def test_single_times_survive(label):
    assert label == decode_label(through_json(encode_label(label)))


@pytest.mark.parametrize(
    ("name", "last"),
    [
        ("pytz.FixedOffset(330)", "2024-07-01T05:30:00+05:30"),
        (r"tzfile('C:\\zones\\Europe\\Oslo')", "2024-07-01T02:00:00+02:00"),
        ("a zone of another machine", "2024-07-01T00:00:00+00:00"),
    ],
)
def test_a_zone_from_elsewhere_is_found_or_else_keeps_the_instants(name, last):
    seconds = int(pd.Timestamp("2024-07-01", tz="UTC").timestamp())
    index = decode_index({"dtype": f"datetime64[s, {name}]", "values": [seconds]})
    assert index[0].isoformat() == last
    assert decode_label(["Timestamp", last, name]).isoformat() == last


@pytest.mark.parametrize(
    ("name", "index"),
    [
        ("1-offset", days(tz=tz.tzoffset(None, 7200))),
        ("2-offset", days(tz=tz.tzoffset(None, 7200))),
        ("1-zone-file", days(tz="dateutil/Europe/Oslo")),
        ("2-zone-file", days(tz="dateutil/Europe/Oslo")),
        ("2-early", days_of(1500)),
    ],
)
def test_released_files_open_with_their_times(name, index):
    loaded = bcv.load(FILES / f"format-{name}.nc")
    assert list(map(str, loaded.pointwise.indexes["obs"])) == list(map(str, index))
    assert [row for finding in loaded.findings for row in finding.rows] == [index[0]]
    # As it was printed when the files were written.
    assert loaded.table.elpd.item() == pytest.approx(-47.660868788732806)


def test_xarray_opens_it_as_named_and_labelled_variables(tmp_path):
    result = showcase()
    with xr.open_dataset(result.save(tmp_path / "result.nc")) as stored:
        for name in ("elpd", "pareto_k", "source"):
            at = {"model": NASTY, "cv": "loo", "obs": "<i>39$"}
            assert stored[name].sel(at).item() == result.pointwise[name].sel(at).item()
        np.testing.assert_array_equal(
            stored.score_pointwise.sel(metric="mae").transpose("model", ...), result.pointwise.mae
        )


def test_a_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    result = bcv.compare({"m": bcv.BayesianLinear()}, *regression(12), cv=bcv.WAIC())
    assert {result.save("~/a.nc"), result.report("~/a.html")} == set(tmp_path.iterdir())
    assert bcv.load("~/a.nc").table.equals(result.table)


@pytest.mark.parametrize("version", storage.READERS)
def test_a_file_of_each_format_keeps_opening(version, tmp_path):
    loaded = bcv.load(FILES / f"format-{version}.nc")
    again = bcv.load(loaded.save(tmp_path / "again.nc"))
    xr.testing.assert_identical(again.pointwise, loaded.pointwise)
    assert str(again) == str(loaded)
    expected = json.loads((FILES / f"format-{version}.json").read_text())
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
    def fail(dataset, path, **_):
        path.write_bytes(b"half")
        raise OSError("disk full")

    path = showcase().save(tmp_path / "result.nc")
    before = path.read_bytes()
    monkeypatch.setattr("xarray.Dataset.to_netcdf", fail)
    with pytest.raises(OSError, match="disk full"):
        showcase().save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]
