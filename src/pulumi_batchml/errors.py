"""Errors that a user can act on. Entry points print them without a traceback."""

import difflib
import unicodedata
from collections.abc import Iterable


class BatchmlError(Exception):
    """Something went wrong, and the message gives the cause and the fix."""


class InputError(BatchmlError):
    """A file, key or argument could not be understood."""


def nearest(word: str, choices: Iterable[str], likeness: float = 0.6) -> str | None:
    """The choice that `word` most likely misspells."""
    folded = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(
        unicodedata.normalize("NFKC", word).lower(), folded, 1, likeness
    )
    return folded[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A fix for a name that is not among `choices`."""
    names = list(choices)
    if match := nearest(word, names):
        return f"did you mean {match}?"
    return f"use one of: {', '.join(names)}" if names else "none is declared; add one"
