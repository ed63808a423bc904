"""The stored scores: that they are true, and used only where they apply."""

import re
import shutil
from pathlib import Path

import pytest
from helpers import TINY_NETWORK, bench, read, save, write

from mfcn.bench.leaderboard import BOARDS, Board, read_board
from mfcn.bench.results import Condition
from mfcn.bench.running.renewal import is_borne_out, score_afresh
from mfcn.bench.scoring.protocols import PROTOCOLS
from mfcn.models.card import behave_alike
from mfcn.zoo.architectures import ARCHITECTURES
from mfcn.zoo.weights import find_weights

# In the test splits, which are all that a test can count on.
IMAGES = {"ucmerced": ["agricultural/agricultural92"], "resisc45": ["airplane/airplane_301"]}
STORED_SETS = [(protocol, source) for protocol, sources in BOARDS.items() for source in sources]


def board_of(protocol) -> Board:
    return read_board(PROTOCOLS[protocol].record())


def scales_of(name):
    return [scale for scale in (2, 3, 4) if find_weights(name, scale) or not find_weights(name)]


@pytest.mark.parametrize("protocol", BOARDS)
def test_every_model_is_there_at_each_of_its_scales(protocol):
    run = board_of(protocol).run
    for name in ARCHITECTURES:
        due = {Condition(dataset, scale) for dataset in BOARDS[protocol] for scale in scales_of(name)}
        assert {case.condition for case in run.cases if case.model == name and case.status == "ok"} == due, name
    assert not any(case.timings for case in run.cases)


def test_every_set_was_scored_with_the_same_networks():
    signatures = {}
    for case in (case for protocol in BOARDS for case in board_of(protocol).run.cases):
        assert behave_alike(signatures.setdefault((case.model, case.scale), case.signature), case.signature), case.name
    assert not behave_alike(signatures["mfcn", 4], signatures["mfcn-a", 4])


@pytest.mark.data
@pytest.mark.parametrize(("stored_set", "scale"), list(zip(STORED_SETS, (2, 3, 4), strict=True)), ids=str)
def test_stored_scores_are_what_the_models_give(stored_set, scale):
    """Each set at one scale, so that every checkpoint runs once. The test above ties the other sets to it."""
    protocol, source = stored_set
    board, images = board_of(protocol), IMAGES[source.partition(":")[0]]
    names = [name for name in ARCHITECTURES if scale in scales_of(name)]
    if scale != 4:
        names.remove("drrn")  # it takes as long as all others together, and has one checkpoint for every scale
    fresh = score_afresh(protocol, source, images, [{"source": name, "scales": scale} for name in names])
    assert [case.model for case in fresh if is_borne_out(board, case, images)] == names
    for case in fresh:
        assert behave_alike(case.signature, board.run.scored(case.condition, case.model).signature), case.name
    fresh[0].scores["psnr"][0] += 0.01
    assert not is_borne_out(board, fresh[0], images)


def test_the_standard_splits_bicubic_row_is_the_literatures():
    run = board_of("rgb-mean").run
    rows = [run.case(Condition("ucmerced:standard", scale), "bicubic").scores["psnr"] for scale in (2, 3, 4)]
    assert [len(row) for row in rows] == [1050] * 3
    means = [sum(row) / 1050 for row in rows]
    assert means == pytest.approx([30.746, 27.454, 25.650], abs=0.001)
    assert means == pytest.approx([30.76, 27.46, 25.65], abs=0.015)


@pytest.mark.data
def test_one_command_puts_a_new_network_in_a_latex_table_of_all(cli, data, monkeypatch):
    write("net.py", TINY_NETWORK)
    Path("bare/UCMerced_LandUse").mkdir(parents=True)  # without the published weights, which must not be needed
    Path("bare/UCMerced_LandUse/Images").symlink_to(data / "UCMerced_LandUse/Images")
    monkeypatch.setenv("MFCN_DATA", "bare")
    status, output = cli(
        "bench", "--leaderboard", "--dataset", "ucmerced", "--scale", 4, "--model", "Mine=net.py:build", "--out", "run"
    )
    assert status == 0 and f"Mine is in place {len(ARCHITECTURES) + 1} of {len(ARCHITECTURES) + 1}" in output
    rows = re.findall(r"^(.*?) & .*\d\.\d{4}", Path("run/tables/quality.tex").read_text(), re.MULTILINE)
    assert len(rows) == len(ARCHITECTURES) + 1 >= 18 and rows[-1] == "Mine"
    assert re.findall(
        r"^×4.*?,.*?,(.*?),", Path("run/tables/runtime.csv").read_text().replace('"', ""), re.MULTILINE
    ) == ["Bicubic", "Mine"]
    assert "RLFN (authors')" in Path("run/tables/paired-ucmerced.csv").read_text()


@pytest.mark.data
def test_only_images_with_the_stored_pixels_take_stored_scores(data, monkeypatch):
    for name in set(ARCHITECTURES) - {"bicubic", "mfcn"}:  # each would enlarge the stored image for a figure
        monkeypatch.delitem(ARCHITECTURES, name)
    source = data / "UCMerced_LandUse/Images/harbor/harbor91.tif"
    save("own/renamed.png", read(source))
    save("own/changed.png", read(source)[:24, :24])
    small_figure = {"image": "changed", "scale": 4}
    results = bench(datasets="own", leaderboard=True, scales=4, models="bicubic", crops=[small_figure])
    assert "The pixels of 1 of its 2 images" in results.report.read_text() and not results.failures
    run = board_of("y").run
    stored = run.case(Condition("ucmerced", 4), "mfcn").scores["psnr"][
        run.dataset("ucmerced").images.index("harbor/harbor91")
    ]
    shutil.move("own/renamed.png", ".")
    computed = bench(datasets="own", scales=4, models="mfcn", out="alone").scores["psnr"][0]
    assert list(results.scores.query("model == 'mfcn'")["psnr"]) == [computed, stored]
    other = bench(datasets="own", leaderboard=True, scales=4, protocol="rgb", out="other")
    assert "none are stored under protocol rgb" in other.report.read_text() and not other.failures
