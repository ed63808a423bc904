"""How far a training run has come, saved beside its output so that it can be continued."""

import csv
from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from mfcn.models.card import Signature
from mfcn.models.checkpoints import save_tensors
from mfcn.support.errors import InputError
from mfcn.support.files import csv_text, write_file

LOG_SUFFIX = ".log.csv"
LOG_COLUMNS = ("step", "seconds", "rate", "mae", "psnr")
Log = list[dict[str, float | None]]


class Progress(BaseModel):
    identity: str  # of everything that decides the result
    signature: Signature = []  # of the network as saved
    step: int = 0
    seconds: float = 0
    checked_at: int = 0  # the step of the last log row
    validations: int = 0
    error_limit: float | None = None  # a mean absolute error beyond this is divergence
    log: Log = []


def state_path(out: Path) -> Path:
    return out.with_suffix(".state.safetensors")


def save_log(out: Path, log: Log) -> None:
    write_file(out.with_suffix(LOG_SUFFIX), csv_text([LOG_COLUMNS, *([row[k] for k in LOG_COLUMNS] for row in log)]))


def last_validation(out: Path) -> float:
    """The PSNR that ends the log beside the checkpoint `out`."""
    *_, last = csv.DictReader(out.with_suffix(LOG_SUFFIX).read_text(encoding="utf-8-sig").splitlines())
    if not last["psnr"]:
        raise InputError(f"{out.name} had no validation images to choose by. Pass --val and --overwrite.")
    return float(last["psnr"])


def save_state(out: Path, progress: Progress, tensors: dict[str, Tensor]) -> None:
    """Save beside the checkpoint `out` all that continuing needs: `tensors` are the network's and optimisers'."""
    save_tensors(state_path(out), tensors, {"progress": progress.model_dump_json()})
    save_log(out, progress.log)


def load_state(out: Path) -> tuple[Progress, dict[str, Tensor]] | None:
    """What an earlier call saved for `out`; None if it is damaged."""
    try:
        with safe_open(state_path(out), "pt") as file:
            return Progress.model_validate_json((file.metadata() or {})["progress"]), load_file(state_path(out))
    except (SafetensorError, KeyError, ValidationError):
        return None
