import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import REPOSITORY, model_file, run, write

from mfcn.bench.gate import Thresholds, check_run
from mfcn.bench.metrics import METRICS
from mfcn.bench.results import read_run
from mfcn.bench.scoring import formulas
from mfcn.zoo.weights import find_weights


def failures(current, reference):
    return [(check.case, check.subject) for check in check_run(current, reference, Thresholds()).that("failed")]


@pytest.fixture
def copy(finished):
    return finished.run.model_copy(deep=True)


def test_a_damaged_checkpoint_fails_and_says_what_moved(cli, tiles):
    path = Path(shutil.copyfile(find_weights("fsrcnn", 2).path(), "model.safetensors"))
    options = {"datasets": tiles, "models": ["bicubic", path], "scales": 2}
    run(**options, out="reference")
    run(**options)
    assert cli("check", "run", "--against", "reference")[0] == 0
    content = path.read_bytes()
    path.write_bytes(content[:-2000] + bytes(1000) + content[-1000:])
    run(**options)
    status, output = cli("check", "run", "--against", "reference")
    assert status == 1 and "FAILED tiles ×2 model psnr" in output and "bicubic" not in output
    suite = ElementTree.parse("run/check.xml").getroot()
    assert (suite.get("tests"), len(suite.findall("*/failure"))) == ("6", 2)
    assert "**FAIL** | tiles ×2 model | psnr" in Path("run/check.md").read_text("utf-8")
    assert cli("check", "run", "--against", "reference", "--thresholds", write("t.yaml", "PSNR: 99\nssim: 1"))[0] == 0
    path.write_bytes(content[:-2000])
    assert failures(run(**options), read_run(Path("reference"))) == [("tiles ×2 model", "case")]


def test_a_changed_metric_fails(tiles, monkeypatch):
    options = {"datasets": tiles, "models": "bicubic", "scales": 2}
    reference = run(**options, out="reference")
    monkeypatch.setitem(
        METRICS, "ssim", replace(METRICS["ssim"], function=lambda pair: formulas.ssim(replace(pair, peak=219)))
    )
    assert failures(run(**options), reference) == [("tiles ×2 bicubic", "ssim")]


@pytest.mark.parametrize(("change", "count"), [(0.004, 0), (-0.004, 0), (0.006, 1), (-0.006, 1), (float("nan"), 1)])
def test_quality_may_move_only_a_little_either_way(finished, copy, change, count):
    copy.cases[0].scores["psnr"] = [value + change for value in copy.cases[0].scores["psnr"]]
    assert len(failures(copy, finished.run)) == count


def test_a_missing_case_fails(finished, copy):
    assert failures(copy, finished.run) == []
    assert [(copy.cases.pop().name, "case")] == failures(copy, finished.run)


def test_speed_is_compared_only_in_a_matching_environment(finished, copy):
    timing = copy.cases[0].timing
    timing.latencies = [2 * timing.latency + 0.001] * 3
    assert failures(copy, finished.run) == [("tiles ×2 bicubic", "speed")]
    timing.environment = timing.environment.model_copy(update={"device": "another"})
    assert failures(copy, finished.run) == []


@pytest.mark.parametrize(
    ("before", "now", "settings", "count"),
    [(0.1, 0.19, {}, 1), (0.1, 0.19, {"jitter_ms": 0.25}, 0), (0.1, 0.14, {}, 0), (10, 14, {}, 0), (10, 15.1, {}, 1)],
)
def test_a_slowdown_must_exceed_the_ratio_and_any_stated_jitter(copy, before, now, settings, count):
    current = copy.model_copy(deep=True)
    copy.cases[0].timing.latencies, current.cases[0].timing.latencies = [before / 1e3] * 3, [now / 1e3] * 3
    assert len(check_run(current, copy, Thresholds(**settings)).that("failed")) == count


def test_protocols_never_meet(cli, tiles):
    for protocol in ("y", "rgb"):
        run(datasets=tiles, models="bicubic", scales=2, protocol=protocol, out=protocol)
    for command in (("check", "y", "--against", "rgb"), ("report", "y", "rgb", "--out", "both")):
        status, output = cli(*command)
        assert status == 2 and "y (version 1) and rgb (version 1)" in output


@pytest.mark.parametrize(("name", "count"), [("sample", 24), ("modern-sample", 15), ("paper", 66), ("modern", 30)])
def test_committed_references_are_whole(name, count):
    reference = read_run(REPOSITORY / f"references/{name}.json")
    assert len(reference.cases) == count and not reference.failures


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 99}'])
def test_other_files_are_refused(cli, text):
    status, output = cli("report", write("other/results.json", text).parent)
    assert status == 2 and "results.json" in output


def junit(cli, current, reference):
    """The gate's status, and (case, subject) → message for each failure and each skip."""
    current.save(Path("current"))
    reference.save(Path("reference"))
    status, _ = cli("check", "current", "--against", "reference")
    cases = ElementTree.parse("current/check.xml").getroot()
    return status, *(
        {(case.get("classname"), case.get("name")): inner.get("message") for case in cases for inner in case.iter(kind)}
        for kind in ("failure", "skipped")
    )


def test_changes_that_cancel_in_the_mean_fail(cli, finished, copy):
    copy.cases[0].scores["psnr"][0] += 5
    copy.cases[0].scores["psnr"][1] -= 5
    status, failed, _ = junit(cli, copy, finished.run)
    assert status == 1 and list(failed) == [("tiles ×2 bicubic", "psnr")]


@pytest.mark.parametrize("metric", ["lpips", "sam", "ergas", "psnr_band2"])
def test_every_stored_metric_is_compared_or_skipped(cli, finished, copy, metric):
    current = copy.model_copy(deep=True)
    copy.cases[0].scores[metric], current.cases[0].scores[metric] = [0.1] * 6, [0.9] * 6
    assert list(junit(cli, current, copy)[1]) == [("tiles ×2 bicubic", metric)]
    assert junit(cli, finished.run, copy) == (0, {}, {("tiles ×2 bicubic", metric): "not in the run"})


def test_a_run_without_timings_is_a_skip(cli, finished, tiles):
    status, _, skipped = junit(
        cli, run(datasets=tiles, models=["bicubic", "fsrcnn", "mfcn"], scales=[2, 4]), finished.run
    )
    assert status == 0 and list(skipped.values()) == ["not timed in the run"] * 6


def test_a_slower_builtin_model_fails_beside_an_own_model(cli, tiles):
    options = {"datasets": tiles, "scales": 2, "timing": True}
    reference = run(**options, models="fsrcnn", out="alone")
    current = run(**options, models=["fsrcnn", model_file("own", "return up")])
    for case in reference.cases:
        for timing in filter(None, (case.timing, getattr(case, "fastest", None))):
            timing.latencies = [1e-7] * 3
    status, failed, skipped = junit(cli, current, reference)
    assert status == 1 and ("tiles ×2 fsrcnn", "speed") in failed and list(skipped) == [("tiles ×2 own", "case")]
    assert len({case.timing.environment for case in current.cases}) == 1
