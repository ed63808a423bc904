"""Side-by-side timing. Each contender gets a process of its own, so that none inherits another's settings."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from statistics import median

import pytest

_work = None


def pytest_addoption(parser):
    parser.addoption("--images", type=int, default=100, help="images of each test split that the product scores")
    parser.addoption("--peer-images", type=int, default=3, help="the same for the peer, whose time is linear in them")
    parser.addoption("--suite-scales", type=int, nargs="+", default=[2, 3, 4])
    parser.addoption("--loop-steps", type=int, default=5000, help="the budget of the conventional training loop")


def _set_up(factory, arguments):
    global _work
    _work = factory(*arguments)


def _call():
    return _work()


@pytest.fixture
def contend(benchmark, request):
    """Times `factory(*arguments)()`. Where that returns a dict, its entries are shown too."""

    def run(group, name, factory, *arguments, rounds=1, warm_up=0, per=1):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(_set_up, factory, arguments).result()
            benchmark.group = group
            result = benchmark.pedantic(lambda: process.submit(_call).result(), rounds=rounds, warmup_rounds=warm_up)
        benchmark.extra_info |= result if isinstance(result, dict) else {}
        seconds = median(benchmark.stats.stats.data) / per
        request.config.stash.setdefault(ROWS, {}).setdefault(group, []).append((name, seconds, benchmark.extra_info))
        return result

    return run


@pytest.fixture
def data():
    if not os.environ.get("MFCN_DATA"):
        pytest.skip("set MFCN_DATA to the folder with the data sets")


ROWS = pytest.StashKey()


def pytest_terminal_summary(terminalreporter, config):
    for group, rows in config.stash.get(ROWS, {}).items():
        terminalreporter.section(group, "-")
        for name, seconds, extra in rows:
            ratio = seconds / rows[0][1]
            terminalreporter.line(f"{name:<24} {seconds * 1e3:12.2f} ms {ratio:8.2f}× the first  {extra or ''}")
