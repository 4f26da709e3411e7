"""What streams, ingestion and maintenance report."""

from dataclasses import dataclass

__all__ = ["Consumer"]


@dataclass(frozen=True)
class Consumer:
    """A named consumer of a stream, and how far behind it is.

    Attributes:
        seen_at: When it last saved its position, in RFC 3339.
        expires_at: When cleaning and archival stop waiting for it, unless it runs again.
        is_in_snapshot: Whether it has yet to finish the snapshot that it started with.
        oldest_unread: The first of the `commits_behind`, which completed `seconds_behind` ago.
    """

    name: str
    seen_at: str
    expires_at: str
    is_expired: bool
    is_in_snapshot: bool
    commits_behind: int
    oldest_unread: str | None
    seconds_behind: int
