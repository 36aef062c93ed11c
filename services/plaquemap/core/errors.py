"""Failures that the user can put right. The command line prints them and exits with 2."""


class InputError(Exception):
    """Something is wrong with the input or the settings. The message names cause and cure."""


class RegistrationError(InputError):
    """The sample could not be aligned well enough to measure with."""
