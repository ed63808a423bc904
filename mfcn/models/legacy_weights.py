"""Weights as torch saved them before 1.6, which it now loads only by running their pickled code.

Such a file is five pickles (a magic number, a version, the machine, the content, and the order of the storages), and
then each storage's length and bytes. The pickles can make nothing here but containers and descriptions of tensors.
"""

import io
import pickle
from collections import OrderedDict
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.serialization import MAGIC_NUMBER

LENGTH_BYTES = 8
STORAGE_TYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
CONTAINERS = {
    "collections.OrderedDict": OrderedDict,
    "collections.Counter": dict,  # a scheduler's milestones
    "__builtin__.set": set,
    "torch.Size": tuple,
}


class _View(NamedTuple):
    """Where a tensor's values lie."""

    storage: str
    offset: int
    size: tuple[int, ...]
    stride: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, encoding="utf-8")
        self.dtypes: dict[str, torch.dtype] = {}  # of each storage

    def find_class(self, module: str, name: str) -> Any:
        if module in ("torch", "torch.cuda") and name in STORAGE_TYPES:
            return STORAGE_TYPES[name]
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda storage, offset, size, stride, *for_autograd: _View(storage, offset, size, stride)
        if module == "torch._utils" and name == "_rebuild_parameter":
            return lambda view, *for_autograd: view
        if (container := CONTAINERS.get(f"{module}.{name}")) is None:
            raise pickle.UnpicklingError(f"{module}.{name} is code")
        return container

    def persistent_load(self, saved: Any) -> str:
        match saved:
            case ("storage", torch.dtype() as dtype, str(key), _device, _length, None):
                self.dtypes[key] = dtype
                return key
        raise pickle.UnpicklingError("it refers to something that is not a whole storage")


def _read_storage(file: io.BytesIO, dtype: torch.dtype) -> Tensor:
    size = int.from_bytes(file.read(LENGTH_BYTES), "little") * dtype.itemsize
    if len(content := bytearray(file.read(size))) < size:
        raise EOFError("it is cut short")
    return torch.frombuffer(content, dtype=dtype) if size else torch.empty(0, dtype=dtype)


def _with_tensors(content: Any, storages: dict[str, Tensor], depth: int) -> Any:
    if isinstance(content, _View):
        return storages[content.storage].as_strided(content.size, content.stride, content.offset)
    if isinstance(content, dict) and depth:
        # Not `content.items()`: a pickle can set an attribute of that name.
        return {name: _with_tensors(inner, storages, depth - 1) for name, inner in dict.items(content)}
    return content


def read_legacy_weights(saved: bytes) -> Any:
    """The content of a file's bytes, `saved`. Only a state_dict gets its tensors: a bare one, or one in a wrapper."""
    file = io.BytesIO(saved)
    if _Unpickler(file).load() != MAGIC_NUMBER:
        raise pickle.UnpicklingError("torch did not write it")
    for _version_and_machine in range(2):
        _Unpickler(file).load()
    unpickler = _Unpickler(file)
    content = unpickler.load()
    storages = {key: _read_storage(file, unpickler.dtypes[key]) for key in _Unpickler(file).load()}
    return _with_tensors(content, storages, depth=2)
