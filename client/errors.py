class Refused(Exception):
    """The server answered a call with a tool error. The message says how to mend the call."""


class LoopError(Refused):
    """An unattended run cannot begin or go on. The message names the cause."""


class Unusable(Exception):
    """A model's reply holds nothing to submit. The message is for the model."""


class Halted(Exception):
    """The search is ending, so no model may be called. The step stays open for `resume`."""
