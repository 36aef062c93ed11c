"""Failures that the user can put right. The command line prints them and exits with 2."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something is wrong with the input or the settings. The message names cause and cure."""


class RegistrationError(InputError):
    """The sample could not be aligned well enough to measure with."""


class InputChangedError(InputError):
    """Its argument names a file that is no longer the one that the job was defined with."""

    def __str__(self) -> str:
        return f"{self.args[0]} changed during the run. Give the same command again."


class OutageError(Exception):
    """The store or the model server cannot be used just now. No task or sample is at fault."""


@contextmanager
def ending_on_outage() -> Iterator[None]:
    """For a command, which stops and leaves it to the user where a service would wait."""
    try:
        yield
    except OutageError as error:
        raise InputError(f"{error} Then give the same command again.") from error
