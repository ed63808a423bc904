"""How far a training run has come, saved beside its output so that it can be continued."""

from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from mfcn.models.weights import save_tensors
from mfcn.support.errors import InputError
from mfcn.support.files import csv_text, write_file

LOG_COLUMNS = ("step", "seconds", "rate", "mae", "psnr")
Log = list[dict[str, float | None]]


class Progress(BaseModel):
    identity: str  # of everything that decides the result
    step: int = 0
    seconds: float = 0
    checked_at: int = 0  # the step of the last log row
    validations: int = 0
    error_limit: float | None = None  # a mean absolute error beyond this is divergence
    log: Log = []


def state_path(out: Path) -> Path:
    return out.with_suffix(".state.safetensors")


def save_log(out: Path, log: Log) -> None:
    write_file(out.with_suffix(".log.csv"), csv_text([LOG_COLUMNS, *([row[k] for k in LOG_COLUMNS] for row in log)]))


def save_state(out: Path, progress: Progress, tensors: dict[str, Tensor]) -> None:
    save_tensors(state_path(out), tensors, {"progress": progress.model_dump_json()})
    save_log(out, progress.log)


def load_state(out: Path, identity: str, overwrite: bool) -> tuple[Progress, dict[str, Tensor]] | None:
    if not (path := state_path(out)).exists():
        return None
    try:
        with safe_open(path, "pt") as file:
            progress = Progress.model_validate_json((file.metadata() or {})["progress"])
        if progress.identity == identity:
            return progress, load_file(path)
    except (SafetensorError, KeyError, ValidationError):
        pass
    if overwrite:
        return None
    raise InputError(
        f"{path} is from a run with other settings or data. Repeat that call to continue it, or pass --overwrite."
    )
