"""The built-in networks. Listing them needs no torch."""

from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

DEFAULT_MODEL = "mfcn-lite"  # for enlarging
SENSOR_MODEL = "mfcn-sensor"  # where the blur is given


@dataclass(frozen=True)
class Architecture:
    title: str
    network: str  # `module:class` within the package; the class takes the scale and `options`
    credit: str
    options: dict[str, Any] = field(default_factory=dict)
    reconstruction: bool = False  # from a paper's text, without its code
    branched: bool = False  # trains in another form than it is stored in
    matlab: str | None = None  # the layout of its authors' .mat files, as `matlab.py` names it

    def build(self, scale: int, **options: Any) -> Any:
        """An untrained network, with `options` over this record's own."""
        return resolve_name(f"mfcn.{self.network}")(scale, **self.options | options)


def _mfcn(title: str, structure: str) -> Architecture:
    return Architecture(title, "models.mfcn:MFCN", "Zhang et al.", {"structure": structure}, reconstruction=True)


ARCHITECTURES = {
    "bicubic": Architecture("Bicubic", "baselines.bicubic:Bicubic", "Keys 1981, as in MATLAB"),
    "lanczos": Architecture("Lanczos", "baselines.lanczos:Lanczos", "Duchon 1979, as in GDAL"),
    "srcnn": Architecture("SRCNN", "baselines.srcnn:SRCNN", "Dong et al. 2016"),
    "fsrcnn": Architecture("FSRCNN", "baselines.fsrcnn:FSRCNN", "Dong et al. 2016"),
    "vdsr": Architecture("VDSR", "baselines.vdsr:VDSR", "Kim et al. 2016"),
    "drrn": Architecture("DRRN", "baselines.drrn:DRRN", "Tai et al. 2017"),
    "symrcn": Architecture("SymRCN", "baselines.symrcn:SymRCN", "Liu et al.", reconstruction=True),
    "mfcn": _mfcn("MFCN", "c"),
    "mfcn-a": _mfcn("MFCN-a", "a"),
    "mfcn-b": _mfcn("MFCN-b", "b"),
    "edsr": Architecture("EDSR-baseline", "baselines.edsr:EDSR", "Lim et al. 2017, on luma"),
    "span": Architecture("SPAN", "baselines.span:SPAN", "Wan et al. 2024, on luma", branched=True),
    "mfcn-lite": Architecture("MFCN-lite", "models.lite:MFCNLite", "ours, chosen on validation", branched=True),
    "mfcn-max": Architecture("MFCN-max", "models.max:MFCNMax", "ours, chosen on validation", branched=True),
    "mfcn-sensor": Architecture("MFCN-sensor", "models.sensor:MFCNSensor", "ours; told the blur", branched=True),
    "srcnn@authors": Architecture("SRCNN (authors')", "baselines.demos:SRCNN", "Dong et al. 2016", matlab="srcnn"),
    "fsrcnn@authors": Architecture("FSRCNN (authors')", "baselines.demos:FSRCNN", "Dong et al. 2016", matlab="fsrcnn"),
    "vdsr@authors": Architecture("VDSR (authors')", "baselines.demos:VDSR", "Kim et al. 2016", matlab="vdsr"),
    "fenet@authors": Architecture("FeNet (authors')", "baselines.fenet:FeNet", "Wang et al. 2022"),
    "imdn@authors": Architecture("IMDN (authors')", "baselines.imdn:IMDN", "Hui et al. 2019"),
    "rlfn@authors": Architecture("RLFN (authors')", "baselines.rlfn:RLFN", "Kong et al. 2022"),
    "efdn@authors": Architecture("EFDN (authors')", "baselines.efdn:EFDN", "Wang 2022"),
    "spanf@authors": Architecture("SPAN-F (authors')", "baselines.spanf:SPANF", "NTIRE 2025, Ren et al. 2025"),
}
