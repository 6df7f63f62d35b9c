"""What the package raises and warns of. Every message names the cause and a remedy."""


class ReproError(Exception):
    """Base of the errors below; the command line prints these without a traceback."""


class InputError(ReproError, ValueError):
    """An argument has the wrong shape, range or content."""


class TooLargeError(ReproError, MemoryError):
    """A problem would not fit in memory. Nothing was allocated."""


class DivergenceError(ReproError, ArithmeticError):
    """Training left the finite numbers, or cannot advance."""


class DataError(ReproError):
    """A data set or a stored result is absent, damaged or not what it should be."""


class AccuracyWarning(UserWarning):
    """Rounding may have cost a result more digits than usual."""


class RepeatedInputWarning(UserWarning):
    """One input carries different targets, so no function interpolates the data."""
