"""The project's errors. Each message names the cause and, where there is one, the fix."""


class RecwizError(Exception):
    """Base of every error that this library raises on purpose."""


class InputError(RecwizError, ValueError):
    """Text, a data file or an option cannot be used as given."""


class StoreError(RecwizError, OSError):
    """Something saved is missing, damaged, too new, in use, or cannot be written."""


class LoadError(InputError, StoreError):
    """A file, URL or tokenizer that the caller named cannot be loaded."""


class UnknownEntityWarning(UserWarning):
    """A mention names an entity that the catalogue lacks."""
