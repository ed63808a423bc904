"""Side-by-side timing. Each contender gets a process of its own, so that none inherits another's settings."""

import multiprocessing
import os
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import pytest

_work = None


def pytest_addoption(parser):
    parser.addoption("--images", type=int, default=100, help="images of each test split that the product scores")
    parser.addoption("--peer-images", type=int, default=3, help="the same for the peer, whose time is linear in them")
    parser.addoption("--suite-scales", type=int, nargs="+", default=[2, 3, 4])
    parser.addoption("--figures", type=Path, help="also write the figures into this file")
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
def once(request):
    """Like `contend`, for long work that is timed once, and of which one test has several."""

    def run(group, name, factory, *arguments):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(_set_up, factory, arguments).result()
            began = time.perf_counter()
            extra = process.submit(_call).result()
            row = (name, time.perf_counter() - began, extra if isinstance(extra, dict) else {})
        request.config.stash.setdefault(ROWS, {}).setdefault(group, []).append(row)

    return run


def _timed(seconds):
    """The mean time of the calls that fill `seconds`, after one that warms the caches unless it is long."""
    began = time.perf_counter()
    _work()
    if (first := time.perf_counter() - began) > 4 * seconds:
        return first
    began, count = time.perf_counter(), 0
    while not count or time.perf_counter() - began < seconds:
        _work()
        count += 1
    return (time.perf_counter() - began) / count


@pytest.fixture(scope="session")
def processes():
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        yield defaultdict(lambda: stack.enter_context(ProcessPoolExecutor(1, spawn)))


@pytest.fixture
def race(processes, request):
    """Times contenders in turns, so that a busy minute slows all alike. Each is a name → (factory, *arguments)."""

    def run(group, contenders, rounds=7, seconds=0.06):
        times = {name: [] for name in contenders}
        # Side by side, since nothing is timed yet.
        ready = [processes[name].submit(_set_up, factory, rest) for name, (factory, *rest) in contenders.items()]
        for each in ready:
            each.result()
        for _ in range(rounds):
            for name in contenders:
                times[name].append(processes[name].submit(_timed, seconds).result())
                time.sleep(0.02)  # its threads stop spinning
        for name in contenders:
            processes[name].submit(_set_up, dict, ()).result()  # frees its memory
        request.config.stash.setdefault(ROWS, {})[group] = [(name, median(times[name]), {}) for name in contenders]

    return run


@pytest.fixture
def data():
    if not os.environ.get("MFCN_DATA"):
        pytest.skip("set MFCN_DATA to the folder with the data sets")


ROWS = pytest.StashKey()


def pytest_terminal_summary(terminalreporter, config):
    lines = []
    for group, rows in config.stash.get(ROWS, {}).items():
        lines += ["", group]
        for name, seconds, extra in rows:
            lines.append(f"  {name:<24} {seconds * 1e3:12.2f} ms {seconds / rows[0][1]:8.2f}× the first  {extra or ''}")
    lines += [
        "",
        ", ".join(f"{len(terminalreporter.stats.get(kind, []))} {kind}" for kind in ("passed", "failed", "skipped")),
    ]
    terminalreporter.line("\n".join(lines[:-2]))
    if path := config.getoption("figures"):
        with path.open("a", encoding="utf-8") as file:
            print(*lines, sep="\n", file=file)
