"""The error that the command line shows without a traceback."""

import difflib
from collections.abc import Collection


class UserError(ValueError):
    """A mistake in a command, a config or a data file. The message says how to mend it."""


class Interrupted(KeyboardInterrupt):
    """A job stopped for a signal, and left its work in order."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_one_of(what: str, value: str, choices: Collection[str]) -> None:
    """Refuses an unknown name, and offers the nearest known ones."""
    if value in choices:
        return
    if len(choices) <= 12:
        advice = f"Choose from: {', '.join(choices)}."
    else:
        advice = f"The nearest are: {', '.join(difflib.get_close_matches(value, choices, 4, 0))}."
    raise UserError(f"Unknown {what} {value!r}. {advice}")
