import functools
import os
import shutil
import signal
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from helpers import TILES, read, save

import mfcn
from mfcn.cli import main
from mfcn.training import trainer

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    if item.get_closest_marker("data") and not (DATA and (DATA / "UCMerced_LandUse").is_dir()):
        pytest.skip("no data sets under MFCN_DATA")


DATA = Path(os.environ["MFCN_DATA"]).resolve() if os.environ.get("MFCN_DATA") else None


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, request):
    """Each test works in an empty folder, and sees real data only if it is marked so."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MFCN_DATA", str(DATA if request.node.get_closest_marker("data") else tmp_path / "data"))
    return tmp_path


@pytest.fixture
def data():
    return DATA


def small_tiles(folder):
    for path in sorted(TILES.rglob("*.png")):
        save(folder / path.relative_to(TILES), read(path)[60:108, 60:108])
    return folder


@pytest.fixture
def tiles(here):
    """Six real 48×48 images in three classes."""
    return small_tiles(here / "tiles")


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A timed run, for tests that only read it."""
    folder = tmp_path_factory.mktemp("finished")
    options = {"models": ["bicubic", "fsrcnn", "mfcn"], "scales": [2, 4], "out": folder / "run"}
    return mfcn.benchmark(datasets=[small_tiles(folder / "tiles")], **options)


@pytest.fixture
def cli(capsys):
    """Runs the command, and returns its exit status and all that it printed."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code or 0, "".join(capsys.readouterr())

    return run


@pytest.fixture
def interrupted_at(monkeypatch):
    """Within it, training gets a Ctrl+C at that step, and must stop."""
    draw = trainer.random_numbers

    @contextmanager
    def interrupted(last_step):
        def interrupting(seed, step, batch):
            if step == last_step:
                signal.raise_signal(signal.SIGINT)
            return draw(seed, step, batch)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(trainer, "random_numbers", interrupting)
            yield

    return interrupted


@pytest.fixture
def server(tiles, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    shutil.make_archive("served/tiny", "zip", ".", "tiles")
    shutil.copytree(tiles, "served/files")
    shutil.rmtree(tiles)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=Path("served").absolute())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()
