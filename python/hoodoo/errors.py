"""What can go wrong, sorted by what the caller should do next."""


class HoodooError(Exception):
    """The work could not be done. The base of all errors here, and exit code 1 of the command."""


class UsageError(HoodooError, ValueError):
    """An argument or an option is wrong. Exit code 2."""


class ConflictError(HoodooError):
    """Another writer is in the way. The same call may succeed later. Exit code 3."""


class UnsupportedError(HoodooError):
    """The table uses something that Hoodoo cannot keep right. Nothing was written. Exit code 4."""
