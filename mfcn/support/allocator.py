"""The C allocator. Its settings cannot be undone, so a host program that only enlarges keeps its own."""

import ctypes
import functools
import platform


@functools.cache
def reuse_freed_memory() -> None:
    """Have glibc keep freed feature maps. Otherwise each layer faults in fresh pages, at a third of the time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 40 << 20)  # keeping larger ones would fragment the heap without bound
        libc.mallopt(trim_threshold, 512 << 20)


def return_freed_memory() -> None:
    """Give what glibc has kept back to the system, before a large image needs it in one piece."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
