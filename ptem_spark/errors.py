"""Errors that callers tell apart."""


class InputError(Exception):
    """The input or a setting is wrong. The message names the cause."""


class NotConverged(Exception):
    """The fit ran out of sweeps. Its run is kept."""
