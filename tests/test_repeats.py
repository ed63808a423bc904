"""The stored spread of seeds and gain from training, and what reports make of them."""

from pathlib import Path
from statistics import fmean, variance

import numpy as np
import pytest
from helpers import REPOSITORY, bench, mean, write
from scipy import stats

import mfcn
from mfcn.bench.repeats import STORED
from mfcn.bench.results import read_run
from mfcn.reports.paper import claims_table


def seed_means(dataset):
    seeded = (case for case in read_run(STORED).cases if case.dataset == dataset and case.seeds)
    return [[fmean(seed["psnr"]) for seed in case.seeds] for case in seeded]


def deviation(dataset):
    return fmean(map(variance, seed_means(dataset))) ** 0.5


def margin(dataset):
    """Of a difference between two networks with one seed each."""
    freedom = sum(len(seeds) - 1 for seeds in seed_means(dataset))
    return stats.t.ppf(0.975, freedom) * deviation(dataset) * 2**0.5


def claims_when_mfcn_leads(lead):
    """The paper's table of claims, by claim, if MFCN is `lead` dB over every rival but bicubic, on every image."""
    paper = read_run(REPOSITORY / "references/paper.json")
    for case in (case for case in paper.cases if case.model not in ("mfcn", "bicubic")):
        ours = paper.case(case.condition, "mfcn").scores
        case.scores = {
            "psnr": [value - lead for value in ours["psnr"]],
            "ssim": [value - 0.1 for value in ours["ssim"]],
        }
    return {row[0].text: [cell.text for cell in row] for group in claims_table(paper).groups for row in group.rows}


def test_a_lead_that_seeds_explain_confirms_nothing():
    claim, limit = "MFCN's lead over MFCN-b in PSNR (dB)", margin("resisc45")
    assert claims_when_mfcn_leads(0.9 * limit)[claim][-1] == "within noise of no lead"
    assert claims_when_mfcn_leads(-0.9 * limit)[claim][-1] == "within noise of no lead"
    assert claims_when_mfcn_leads(-1.1 * limit)[claim][-1] == "contradicted"
    assert claims_when_mfcn_leads(0.5)[claim][-2:] == [f"{0.5 - limit:+.3f} to {0.5 + limit:+.3f}", "a larger lead"]


@pytest.mark.parametrize("claim", ["MFCN is highest", "SymRCN against MFCN on Airplane94 ×4"])
def test_a_claim_of_order_is_decided_only_beyond_the_seeds_spread(claim):
    sign = 1 if claim == "MFCN is highest" else -1
    verdicts = [claims_when_mfcn_leads(sign * lead)[claim][-1] for lead in (-1, -1e-4, 1e-4, 1)]
    assert verdicts == ["contradicted", "within the seeds' spread", "within the seeds' spread", "agrees"]


def test_reports_quote_the_stored_figures_for_the_networks_that_share_a_budget(tiles):
    stored = read_run(STORED)
    longer = [model.label for model in stored.models if model.label.startswith("MFCN at")]
    bundled, longest = (
        fmean(mean(case, "psnr") for case in stored.cases if case.model == model) for model in ("mfcn", longer[-1])
    )
    results = bench(datasets=tiles, models=["bicubic", "fsrcnn"])
    for text in (Path("run/report.html").read_text(), results.latex()):
        assert longest > bundled and f"MFCN gains {longest - bundled:.2f} dB" in text
        assert f"deviation of {max(map(deviation, ('resisc45', 'ucmerced'))):.3f} dB" in text
    bench(datasets=tiles, models=["bicubic", "mfcn-lite"], out="own")
    assert "MFCN gains" not in Path("own/report.html").read_text()


@pytest.mark.data
def test_the_stored_repeats_are_what_their_checkpoints_give(data):
    stored = read_run(STORED)
    image = stored.dataset("ucmerced").images[7]
    one = {"source": "ucmerced:", "split": write("one.txt", image), "label": "ucmerced"}
    fresh = mfcn.benchmark(REPOSITORY / "checkpoints/repeats.yaml", datasets=[one], out="run").run
    assert [model.label for model in fresh.models] == [model.label for model in stored.models]
    for case in fresh.cases:
        kept = stored.case(case.condition, case.model)
        wanted, found = (np.array([each["psnr"] for each in (c.scores, *c.seeds)]) for c in (kept, case))
        assert found[:, 0] == pytest.approx(wanted[:, 7], abs=0.002)
