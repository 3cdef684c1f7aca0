"""Run each side of a benchmark in a fresh process, and report time and peak memory."""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

# With --small, a script only checks its answers, on too little data for its times to mean much.
IS_SMALL = "--small" in sys.argv

_timings = []


@dataclass
class Run:
    """What one side took, and what it found."""

    seconds: float
    gibibytes: float
    answer: object


@contextmanager
def timed(per=1):
    """Time the part that counts. Of several timings, the shortest is reported."""
    start = time.perf_counter()
    yield
    _timings.append((time.perf_counter() - start) / per)


def _run(side, args):
    warnings.simplefilter("ignore")
    answer = side(*args)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Run(min(_timings), peak / 2 ** (30 if sys.platform == "darwin" else 20), answer)


def measure(side, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, side, args).result()


@contextmanager
def empty_compile_cache():
    """Make the next runs compile as if PyTensor had just been installed."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder}"
        yield
        del os.environ["PYTENSOR_FLAGS"]


def report(work, ours, peer):
    print(
        f"{work}: bayescv {ours.seconds:.3g} s and {ours.gibibytes:.2f} GiB, "
        f"peer {peer.seconds:.3g} s and {peer.gibibytes:.2f} GiB, "
        f"{peer.seconds / ours.seconds:.2f} times as fast"
    )


def data_set(name, simulate):
    """Read a public data set from the folder given with --data, or simulate one of its shape."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path, help=f"a folder that holds {name}.csv")
    folder = parser.parse_known_args()[0].data
    print(f"Data: {name if folder else 'simulated'}")
    return pd.read_csv(folder / f"{name}.csv") if folder else simulate()
