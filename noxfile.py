"""Each session installs what it needs, then calls `mfcn` or a checker. Arguments after `--` are passed on."""

import shutil
from pathlib import Path

import nox

nox.options.sessions = ["lint", "typecheck", "tests"]
nox.options.reuse_venv = "yes"

BASICSR = "basicsr-1.4.2"
HALIDE_PYTHON = "3.13"  # the last that it has a wheel for
TWO_WORKERS = ("-n", "2", "--dist", "worksteal")  # a file mostly stays with one worker, which builds its fixtures once


def _mfcn(session: nox.Session, *arguments: str) -> None:
    session.chdir(session.invoked_from)
    session.run("mfcn", *arguments, *session.posargs)


def _install_basicsr(session: nox.Session) -> None:
    """Put its source on the path, since its `setup.py` fails from Python 3.13 on."""
    session.install("opencv-python-headless", "unearth")
    folder = Path(session.create_tmp()).absolute()
    session.run("unearth", BASICSR.replace("-", "=="), "--download", str(folder), silent=True)
    shutil.unpack_archive(folder / f"{BASICSR}.tar.gz", folder, filter="data")
    session.env["PYTHONPATH"] = str(folder / BASICSR)


@nox.session
def bench(session: nox.Session) -> None:
    """Score and time the models, and write the report."""
    session.install(".")
    _mfcn(session, "bench")


@nox.session
def train(session: nox.Session) -> None:
    """Train every bundled checkpoint into runs/zoo. Repeat it to continue."""
    session.install(".")
    _mfcn(session, "train", "zoo", "--out", "runs/zoo")


@nox.session
def leaderboard(session: nox.Session) -> None:
    """Check the stored scores in mfcn/leaderboard, and compute those that are missing or have moved."""
    session.install(".")
    call = "renew(Path('runs/leaderboard'), Path('mfcn/leaderboard'))"
    session.run("python", "-c", f"from pathlib import Path; from mfcn.bench.running.renewal import renew; {call}")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests that have no session of their own."""
    session.install(".[test]")
    session.run("pytest", *TWO_WORKERS, "-m", "not (parity or extras or slow)", *session.posargs)


@nox.session(python=HALIDE_PYTHON)
def slow(session: nox.Session) -> None:
    """Run the tests that start a cluster, or compile kernels for other processors."""
    session.install(".[test]")
    session.run("pytest", *TWO_WORKERS, "-m", "slow", *session.posargs)


@nox.session(python=HALIDE_PYTHON)
def halide(session: nox.Session) -> None:
    """Run the tests of the engine `halide`, which `tests` skips on a newer Python."""
    session.install(".", "hypothesis", "pytest", "pytest-xdist")
    files = ["tests/test_halide.py", "tests/test_training.py"]
    session.run("pytest", *TWO_WORKERS, *files, "-k", "halide", "-m", "not slow", *session.posargs)


@nox.session
def parity(session: nox.Session) -> None:
    """Compare with the unmodified modules of basicsr 1.4.2."""
    session.install(".", "pytest")
    _install_basicsr(session)
    session.run("pytest", "tests/test_basicsr.py", *session.posargs)


@nox.session
def extras(session: nox.Session) -> None:
    """Test the extras that need torchvision. Downloads VGG-16."""
    session.install(".[lpips,spandrel]", "pytest")
    session.run("pytest", "tests/test_extras.py", *session.posargs)


@nox.session(python=HALIDE_PYTHON)
def perf(session: nox.Session) -> None:
    """Time the product beside its alternatives."""
    session.install(".[perf]")
    _install_basicsr(session)
    session.run("pytest", "perf", "--benchmark-columns=median,iqr,rounds", *session.posargs)


@nox.session
def gpu(session: nox.Session) -> None:
    """Run the CUDA tests and the GPU benchmarks into runs/gpu.txt. With -R it installs nothing, and works offline."""
    session.install(".[triton]", "hypothesis", "pytest", "pytest-benchmark", "scikit-image")
    figures = Path("runs/gpu.txt")
    figures.parent.mkdir(exist_ok=True)
    device = "import torch; print(torch.cuda.get_device_name(), 'with torch', torch.__version__)"
    found = session.run("python", "-c", device, silent=True, success_codes=(0, 1)) or ""
    if "with torch 2" not in found:
        session.error("torch sees no CUDA device")
    command = ["pytest", "-q", "-rA", "--tb=short", "tests/test_cuda.py"]
    tests = session.run(*command, silent=True, success_codes=(0, 1)) or ""
    figures.write_text(f"{found}\n{tests}", encoding="utf-8")
    session.run("pytest", "perf", "-q", "-k", "gpu or test_step", f"--figures={figures}", *session.posargs)
    if " failed" in tests.splitlines()[-1] or " error" in tests.splitlines()[-1]:
        session.error(f"CUDA tests failed; see {figures}")


@nox.session
def lint(session: nox.Session) -> None:
    """Check style and the direction of imports."""
    session.install("ruff", "import-linter")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": "."})


@nox.session
def typecheck(session: nox.Session) -> None:
    """Check the source's types."""
    session.install(".", "mypy", "pandas-stubs", "types-PyYAML")
    session.run("mypy", "mfcn")
