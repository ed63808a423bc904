"""The Python interface, which the command line calls too. Heavy libraries are imported on use."""

from os import PathLike

Place = str | PathLike[str]
