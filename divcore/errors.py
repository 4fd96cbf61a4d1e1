"""What divcore raises and warns."""


class InputError(ValueError):
    """Bad data, study or query. The message names cause, place and remedy; the command exits with 2."""


class FitError(RuntimeError):
    """A fit failed numerically, and no result exists."""


class NotIdentifiedWarning(UserWarning):
    """The instrument shows no effect on the treatment, so the answer is NaN or cannot be trusted."""


class ExtrapolationWarning(UserWarning):
    """A query asks about a treatment value that few rows, or little of the instrument's reach, support."""
