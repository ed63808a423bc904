"""The two kinds of failure that users see without a traceback."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """The call or its input was wrong (exit status 2)."""


class ModelError(RuntimeError):
    """A model could not do its work (exit status 1)."""


class NotFiniteError(ModelError):
    """A model's output has NaN or infinity."""


class DivergenceError(ModelError):
    """Training blew up."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a `name` that is no `kind` of the `valid` ones, with the nearest of those."""
    choices = list(valid)
    spelled = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.casefold(), spelled, n=1, cutoff=0.5)
    hint = f" Did you mean '{spelled[nearest[0]]}'?" if nearest else ""
    return InputError(f"Unknown {kind} '{name}'.{hint} Valid: {listing(choices, 24)}.")


def choose(kind: str, name: str, valid: Iterable[str]) -> str:
    """The valid name that `name` spells, in any letter case."""
    choices = list(valid)
    for choice in choices:
        if choice.casefold() == name.strip().casefold():
            return choice
    raise unknown(kind, name, choices)


def listing(names: Sequence[str], most: int = 5) -> str:
    """The first `most` of `names`, and how many more there are."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError | ModelError) else f"{type(error).__name__}: {error}"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import within the block into the advice to install `extra`."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"This needs the '{extra}' extra ({error}). In a checkout: pip install \".[{extra}]\""
        ) from error
