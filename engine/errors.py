"""Defines the error that is shown to a person or an agent as it stands."""


class UserError(Exception):
    """A request cannot be met. The message names the cause and how to mend it."""
