"""Checking the leaderboard's stored scores against the models as they are, and computing again those that moved."""

import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from mfcn.bench.experiment import plan_experiment
from mfcn.bench.folder import holding_run_folder
from mfcn.bench.leaderboard import BOARDS, FOLDER, Board, read_board
from mfcn.bench.results import Case, Run
from mfcn.bench.running.plan import make_plan
from mfcn.bench.running.runner import run_experiment
from mfcn.bench.running.scores import Scoring
from mfcn.bench.running.store import Store
from mfcn.bench.running.worker import Worker
from mfcn.bench.scoring.protocols import PROTOCOLS
from mfcn.data.catalogue import read_catalogue
from mfcn.data.dataset import open_dataset
from mfcn.data.spec import DatasetSpec
from mfcn.support.errors import ModelError, listing
from mfcn.support.files import write_file
from mfcn.support.progress import notice, progress_bar
from mfcn.zoo.architectures import ARCHITECTURES

CHECKED_IMAGES = 3
TOLERANCES = {"psnr": 0.002, "ssim": 0.0001}  # on each image; devices agree within these


def _require_whole(run: Run) -> Run:
    if run.failures:
        raise ModelError(f"Some cases failed: {listing(run.failures, 3)}")
    return run


def score_afresh(
    protocol: str, source: str, images: Sequence[str], models: Sequence[str | dict[str, Any]]
) -> list[Case]:
    """The cases of `models` on those `images` of the named set `source`, with no figures and no timing."""
    with TemporaryDirectory() as scratch, progress_bar("Checking", None) as bar:
        write_file(split := Path(scratch, "images.txt"), "\n".join(images))
        dataset = {"source": f"{source.partition(':')[0]}:", "split": split, "label": source}
        experiment = plan_experiment(datasets=dataset, models=list(models), protocol=protocol, out=Path(scratch, "run"))
        plan, worker = make_plan(experiment, Path(scratch, "run")), Worker("cpu", "fp32", None)
        scoring = Scoring(plan.data_plans[0], Store(Path(scratch, "run"), ""), False, bar, lambda case: None)
        for outcome in worker.score_all(scoring.tasks(torch.device("cpu")), bar.advance):
            scoring.receive(outcome)
    return _require_whole(plan.run).cases


def is_borne_out(board: Board, fresh: Case, images: Sequence[str]) -> bool:
    """Whether `board` has the scores that `fresh` has for `images`, which are sorted."""
    if (stored := board.run.scored(fresh.condition, fresh.model)) is None:
        return False
    places = list(map(board.run.dataset(fresh.dataset).images.index, images))
    return all(
        math.isclose(stored.scores[metric][place], value, abs_tol=tolerance)
        for metric, tolerance in TOLERANCES.items()
        for place, value in zip(places, fresh.scores[metric], strict=True)
    )


def _without_what_moved(board: Board) -> Board:
    kept = []
    for dataset in board.run.datasets:
        images = dataset.images[:: -(-len(dataset.images) // CHECKED_IMAGES)]
        for fresh in score_afresh(board.run.protocol.name, dataset.label, images, list(ARCHITECTURES)):
            if (stored := board.run.scored(fresh.condition, fresh.model)) and is_borne_out(board, fresh, images):
                kept.append(fresh.model_copy(update={"scores": stored.scores, "seen": stored.seen}))
            else:
                notice(f"{fresh.name} will be scored again.")
    return Board(pixels=board.pixels, run=board.run.model_copy(update={"cases": kept}))


def renew(work: Path, folder: Path = FOLDER) -> None:
    """Bring the boards in `folder` up to date. Runs go into `work`, where they continue if they are interrupted."""
    for protocol in BOARDS:
        board = read_board(PROTOCOLS[protocol].record(), folder)
        experiment = plan_experiment(
            leaderboard=True, protocol=protocol, timing=False, out=work / protocol, overwrite=True
        )
        experiment.leaderboard = board is not None  # the package's must not stand in
        with holding_run_folder(work / protocol):
            run = _require_whole(run_experiment(experiment, work / protocol, board and _without_what_moved(board)))
        datasets = (open_dataset(DatasetSpec.parse(source), read_catalogue()) for source in BOARDS[protocol])
        Board.of(run, {each.label: [image.digest for image in each.images()] for each in datasets}).save(folder)
