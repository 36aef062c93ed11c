"""Failures that the user can put right. The command line prints them and exits with 2."""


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
