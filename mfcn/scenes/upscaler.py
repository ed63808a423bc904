"""Enlarging an array or a file."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from mfcn import __version__
from mfcn.engines.model import Model
from mfcn.imaging import rasters
from mfcn.imaging.formats import TIFF_SUFFIXES, WRITTEN_SUFFIXES
from mfcn.imaging.repeats import repeated_pixels
from mfcn.scenes.arrays import Arrays, enlarge_labelled, find_band_axis, is_lazy
from mfcn.scenes.enlargement import Bounds, Enlargement
from mfcn.scenes.geotiff import GDAL_CACHE_BYTES, write_geotiff
from mfcn.scenes.opening import open_scene
from mfcn.scenes.plain import write_plain
from mfcn.support.errors import InputError, unknown
from mfcn.support.progress import notice, progress_bar

ModelAt = Callable[[int], tuple[Model, str]]  # for a factor: the model, and the names of it and of its weights


def output_name(source: Path, cog: bool) -> str:
    """The name that keeps the format of `source` where that can be written and holds its place; else a TIFF's."""
    if (suffix := source.suffix.lower()) in TIFF_SUFFIXES:
        return source.name
    if suffix in WRITTEN_SUFFIXES and not cog:
        with rasters.open_raster(source) as raster:
            if not rasters.is_georeferenced(raster):
                return source.name
    return f"{source.stem}.tif"


class Upscaler:
    """A model at one `scale`, in windows of `tile` pixels a side. Call it on an array."""

    def __init__(self, model_at: ModelAt, scale: int, tile: int | None = None) -> None:
        self._model_at, self.scale, self.tile = functools.cache(model_at), scale, tile
        self.model = self._model_at(scale)[0]

    def _provenance(self, ratios: Sequence[int] = (1,)) -> str:
        factors = sorted({self.scale * ratio for ratio in ratios})
        uses = "; ".join(f"scale {factor}, {self._model_at(factor)[1]}" for factor in factors)
        return f"Enlarged by mfcn-bench {__version__}: {uses}"

    def __call__(self, image: Any, nodata: float | None = None, *, band_axis: int | None = None) -> Any:
        """The enlargement of `image`, in the same form and data type.

        Args:
            image: A NumPy, masked or dask array of two or three axes, or an xarray DataArray or Dataset.
            nodata: The value that marks gaps. By default an xarray's own.
            band_axis: 0 or -1, where the shape does not tell.
        """
        arrays = functools.partial(Arrays, self.model, self.tile)
        if type(image).__module__.startswith("xarray."):
            return enlarge_labelled(image, arrays, nodata, self._provenance())
        array = image if is_lazy(image) or np.ma.isMaskedArray(image) else np.asarray(image)
        if array.ndim not in (2, 3) or band_axis not in (None, 0, 2, -1):
            raise InputError(f"Expected an H×W, H×W×C or C×H×W array, not one of shape {array.shape}.")
        if array.ndim == 2:
            return arrays(nodata)(array[None])[0]
        if (find_band_axis(array.shape) if band_axis is None else band_axis) == 0:
            return arrays(nodata)(array)
        return arrays(nodata)(array.transpose(2, 0, 1)).transpose(1, 2, 0).copy()

    def _for_stack(self, factor: int) -> Model:
        try:
            return self._model_at(factor)[0]
        except InputError as error:
            ratio = factor // self.scale
            raise InputError(f"A band {ratio} times as coarse needs ×{factor}: {error} Leave that band out.") from error

    def file(
        self,
        source: Path | Sequence[Path],
        target: Path,
        *,
        cog: bool = False,
        bounds: Bounds | None = None,
        quiet: bool = False,
    ) -> None:
        """Write `target`, in the format that its extension names. Several files as `source` become its bands."""
        if (suffix := target.suffix.lower()) not in WRITTEN_SUFFIXES:
            raise unknown("output extension", suffix, sorted(WRITTEN_SUFFIXES))
        if cog and suffix not in TIFF_SUFFIXES:
            raise InputError(f"--cog makes a GeoTIFF, which {target.name} cannot be. Write a .tif.")
        with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES, **rasters.OFFLINE), ExitStack() as files:
            paths = [source] if isinstance(source, Path) else source
            scenes = {str(path): files.enter_context(open_scene(path)) for path in paths}
            inputs = [path for scene in scenes.values() if scene.description for path in scene.description.files]
            if target.resolve() in inputs:  # as the source of a VRT
                raise InputError(f"{target} is part of the input, which is never overwritten.")
            enlargement = Enlargement(scenes, self._for_stack, self.scale, self.tile, bounds)
            for (name, scene), ratio in zip(scenes.items(), enlargement.ratios, strict=True):
                if self.model.parameters and (advice := repeated_pixels(scene.read(enlargement.sample(ratio))[0])):
                    notice(f"Note: {name}: {advice}")
            provenance, (_, height, width) = self._provenance(enlargement.ratios), enlargement.shape
            with progress_bar(target.name, height * width, hidden=quiet) as bar:
                if suffix in TIFF_SUFFIXES:
                    write_geotiff(enlargement, target, provenance, cog, bar.advance)
                else:
                    write_plain(enlargement, target, provenance, bar.advance)
