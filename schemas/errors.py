"""The errors that are the user's to mend, as opposed to bugs."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Bad usage, configuration or surroundings. The message names the cause and the cure."""


class Unreadable(Exception):
    """One record cannot be used. It becomes a dead letter and the stream goes on.

    The message never quotes the record's values, because it is shown and logged.
    """

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, to append to a message; or nothing."""
    by_folded = {name.casefold(): name for name in known}
    near = get_close_matches(word.casefold(), by_folded, n=1)
    return f' Did you mean "{by_folded[near[0]]}"?' if near else ""


def quoted(words: Iterable[str]) -> str:
    return ", ".join(f'"{word}"' for word in words)
