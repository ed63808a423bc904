"""`mfcn datasets`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from mfcn.cli.options import TYPER_STYLE, DatasetsFile, Overwrite, Scales
from mfcn.support.errors import choose

app = Typer(help="List, download, export and compare data sets.", **TYPER_STYLE)
Named = Annotated[str, Argument(help="NAME, NAME:SPLIT or a folder.")]


def _open(source: str, datasets_file: Path | None) -> Any:
    from mfcn.data.catalogue import read_catalogue
    from mfcn.data.dataset import open_dataset
    from mfcn.data.spec import DatasetSpec

    return open_dataset(DatasetSpec.parse(source), read_catalogue(datasets_file))


@app.command("list")
def list_datasets(datasets_file: DatasetsFile = None) -> None:
    """Show the named sets, their splits, and whether they are here."""
    from mfcn.cli.terminal import print_rows
    from mfcn.data.catalogue import read_catalogue, read_ids
    from mfcn.support.downloads import data_folder

    rows = []
    for name, entry in read_catalogue(datasets_file).items():
        splits = (f"{key} ({len(read_ids(split.ids))})" if split.ids else key for key, split in entry.splits.items())
        rows.append((name, ", ".join(splits), "yes" if entry.folder.is_dir() else "no", entry.licence))
    print_rows(("Name", "Splits", "Present", "Terms"), rows)
    print(f"Data folder (MFCN_DATA): {data_folder()}")


@app.command()
def download(names: list[str], datasets_file: DatasetsFile = None) -> None:
    """Fetch named sets that are not here yet."""
    from mfcn.data.catalogue import read_catalogue
    from mfcn.support.downloads import ensure_present

    catalogue = read_catalogue(datasets_file)
    for name in [choose("data set", name, catalogue) for name in names]:
        print(f"{name}: {ensure_present(name, catalogue[name].folder, catalogue[name].download)}")


@app.command()
def export(
    dataset: Named,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write into.")],
    scale: Scales = None,
    datasets_file: DatasetsFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the exact low-resolution inputs and ground truth."""
    from mfcn.bench.experiment import Experiment
    from mfcn.bench.running.export import export_dataset

    scales = sorted(set(Experiment.parse({"scales": scale}).scales))
    print(f"Wrote {export_dataset(_open(dataset, datasets_file), scales, out, overwrite)}")


@app.command()
def leaks(
    first: Named,
    second: Annotated[str | None, Argument(help="Without it, the first is compared with itself.")] = None,
    datasets_file: DatasetsFile = None,
) -> None:
    """Find images that share pixels, shifted crops included. Exits with 1 if any do."""
    from mfcn.data.leaks import find_leaks

    found = find_leaks(_open(first, datasets_file), _open(second, datasets_file) if second else None)
    for leak in found:
        print(f"{leak.first} and {leak.second} share {leak.width}×{leak.height} pixels, offset {leak.left}, {leak.top}")
    print(f"{len(found)} pairs of images share pixels.")
    raise Exit(1 if found else 0)
