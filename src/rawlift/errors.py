"""The errors that rawlift raises on purpose. Each message is one line that names the cause."""


class RawliftError(Exception):
    """Base of every error that bad input or a bad environment can cause."""


class UsageError(RawliftError, ValueError):
    """An argument, recipe or setting is wrong."""


class InputError(RawliftError):
    """An input file is missing, damaged or of a kind that rawlift does not handle."""


class OutputError(RawliftError):
    """An output file cannot be written."""


class ModelError(RawliftError):
    """A model is unknown or damaged, or gave no usable result."""


def require(holds: bool, rule: str) -> None:
    if not holds:
        raise UsageError(rule)
