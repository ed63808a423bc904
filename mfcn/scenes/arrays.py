"""Arrays in the forms that people hold them: bands first or last, masked, in dask, or labelled by xarray."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from mfcn.engines.model import Model
from mfcn.engines.tiles import Tile, tiles
from mfcn.imaging.pictures import Picture
from mfcn.imaging.values import repeated
from mfcn.scenes.description import PROVENANCE
from mfcn.scenes.enlargement import Enlargement
from mfcn.scenes.scene import Scene
from mfcn.scenes.survey import fit_stretches, survey_windows
from mfcn.support.errors import InputError, needs_extra

USUAL_BANDS = 16
LAZY_TILE = 1024
_one_at_a_time = threading.Lock()  # dask calls from many threads, and a model uses every core


def is_lazy(array: Any) -> bool:
    return type(array).__module__.startswith("dask.")


def find_band_axis(shape: tuple[int, ...]) -> int:
    """0 or 2, where the shape leaves no doubt."""
    first, middle, last = shape
    if last <= 4 or last <= min(first, USUAL_BANDS) or USUAL_BANDS < first == middle != last:
        return 2
    if first <= USUAL_BANDS < last or first != middle == last:
        return 0
    raise InputError(f"An array of shape {shape} may have its bands first or last. Pass band_axis=0 or band_axis=-1.")


class Arrays:
    """Enlarges arrays of bands × height × width with `model`. Three 8-bit bands are RGB if `may_be_rgb`."""

    def __init__(self, model: Model, tile: int | None, nodata: float | None, may_be_rgb: bool = True) -> None:
        self.model, self.tile, self.nodata, self.may_be_rgb = model, tile, nodata, may_be_rgb

    def _scene(self, array: np.ndarray) -> Scene:
        valid = ~np.ma.getmaskarray(array) if np.ma.isMaskedArray(array) else None
        scene = Scene.of_picture(Picture(np.ma.getdata(array), valid), self.nodata)
        scene.is_rgb &= self.may_be_rgb
        return scene

    def _now(self, array: np.ndarray, stretches: Any = None) -> np.ndarray:
        scene = self._scene(array)
        if stretches:  # of the whole, of which this is a part
            scene.stretches = [whole or own for whole, own in zip(stretches, scene.stretches, strict=True)]
        output = Enlargement({"": scene}, lambda scale: self.model, self.model.scale, self.tile).whole()
        if isinstance(array, np.ma.MaskedArray):
            return np.ma.array(
                output, mask=repeated(np.ma.getmaskarray(array), self.model.scale), fill_value=array.fill_value
            )
        return output

    def _survey(self, windows: list[np.ndarray]) -> Any:
        return fit_stretches(scene.read(scene.box) for scene in map(self._scene, windows))

    def _block(self, array: np.ndarray, tile: Tile, stretches: Any) -> np.ndarray:
        with _one_at_a_time:
            return self._now(array, stretches)[:, *tile.kept(self.model.scale)]

    def _lazily(self, array: Any) -> Any:
        import dask.array
        from dask import delayed

        (bands, height, width), model = array.shape, self.model
        stretches = delayed(self._survey)([array[:, *box.slices] for box in survey_windows(height, width)])
        model.expect(array.size)
        margin = -(-3 * model.radius // model.tile_step) * model.tile_step  # gaps are filled from further still
        rows: dict[int, list[Any]] = {}
        for tile in tiles(height, width, -(-LAZY_TILE // model.tile_step) * model.tile_step, margin):
            top, left, bottom, right = tile.inner.scaled(model.scale)
            block = delayed(self._block)(array[:, *tile.outer.slices], delayed(tile, traverse=False), stretches)
            made = dask.array.from_delayed(block, (bands, bottom - top, right - left), array.dtype, meta=array._meta)
            rows.setdefault(top, []).append(made)
        return dask.array.block(list(rows.values()))

    def __call__(self, array: Any) -> Any:
        if not array.size or array.dtype.kind not in "uif":
            raise InputError(f"Expected an image of numbers, not {array.dtype} of shape {array.shape}.")
        return self._lazily(array) if is_lazy(array) else self._now(array)


def enlarge_labelled(image: Any, arrays: Callable[..., Arrays], nodata: float | None, provenance: str) -> Any:
    """A DataArray or Dataset, with its coordinates and georeferencing. `arrays(nodata, may_be_rgb)` enlarges."""
    with needs_extra("xarray"):
        import rioxarray
        import xarray

    try:
        y, x = image.rio.y_dim, image.rio.x_dim
    except rioxarray.exceptions.MissingSpatialDimensionError as error:
        raise InputError(f"Name the rows and columns y and x, or call rio.set_spatial_dims first: {error}") from error
    if isinstance(image, xarray.Dataset):
        made = {
            name: enlarge_labelled(each.rio.set_spatial_dims(x, y), arrays, nodata, provenance)
            if x in each.dims
            else each
            for name, each in image.data_vars.items()
        }
        return xarray.Dataset(made, attrs=image.attrs | {PROVENANCE: provenance})
    if image.rio.get_gcps():
        raise InputError("This array is placed by control points; enlarge its file with mfcn.upscale instead.")
    ordered = image.transpose(..., y, x)
    enlarge = arrays(image.rio.nodata if nodata is None else nodata, ordered.dims[:-2] == ("band",))
    output, scale = enlarge(ordered.data.reshape(-1, *ordered.shape[-2:])), enlarge.model.scale
    # Coordinates other than the axes' own, such as a latitude for each pixel, no longer fit.
    coordinates = {name: each.copy() for name, each in image.coords.items() if not {x, y} & set(each.dims)}
    old = (
        image.rio.transform(recalc=True) if x in image.coords and min(ordered.shape[-2:]) > 1 else image.rio.transform()
    )
    transform = old @ old.scale(1 / scale)
    for name, start, step in ((x, transform.c, transform.a), (y, transform.f, transform.e)):
        if name in image.coords:
            if not np.allclose(np.diff(image[name]), step * scale, rtol=1e-2, atol=0):
                raise InputError(f"The coordinate {name} is not evenly spaced. Put the array on a regular grid first.")
            centres = start + (np.arange(image.sizes[name] * scale) + 0.5) * step
            coordinates[name] = xarray.Variable(name, centres, image[name].attrs)
    attributes = {key: value for key, value in image.attrs.items() if not str(key).startswith("STATISTICS_")}
    data = output.reshape(*ordered.shape[:-2], *output.shape[-2:])
    result = xarray.DataArray(data, coordinates, ordered.dims, image.name, attributes | {PROVENANCE: provenance})
    stale = ("source", "chunksizes", "preferred_chunks", "original_shape")
    result.encoding = {key: value for key, value in image.encoding.items() if key not in stale}
    result = result.transpose(*image.dims).rio.set_spatial_dims(x, y)
    return result.rio.write_transform(transform) if image.rio.grid_mapping in image.coords else result
