"""Files as each released format wrote them. Add a folder for a new format; never change an old one."""

from pathlib import Path

import pytest
from helpers import run

import mfcn

FOLDERS = sorted((Path(__file__).parent / "formats").iterdir())


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_stored_files_open_whole(cli, folder):
    stored = mfcn.open_run(folder / "results.json", out="again")
    assert stored.render().exists() and stored.run.cases[0].timing and stored.run.figures
    options = {"datasets_file": folder / "datasets.yaml", "datasets": "own", "scales": 2}
    assert not run(**options, models=f"stored={folder / 'checkpoint.safetensors'}").failures
    assert cli("check", "run", "--against", folder / "results.json")[0] == 0
