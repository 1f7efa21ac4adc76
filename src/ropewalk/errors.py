"""Errors whose message is written for the user."""


class RopewalkError(Exception):
    """The work could not be done. The command exits 1."""


class InputError(RopewalkError, ValueError):
    """What was given is wrong, and the message says how. The command exits 2."""
