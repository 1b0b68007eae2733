"""This record describes the text that a job used."""

from typing import Literal

from tokmend.record import Record

TextKind = Literal["corpus", "fineweb-2", "lexicon"]


class ChatsRead(Record):
    count: int
    conversations: int | None = None
    """The sampled records are of this many, since a log may repeat one in each request."""
    fields: tuple[str, ...] = ()
    turns: dict[str, int]
    """Each role has this many turns with text."""


class TextUsed(Record):
    kind: TextKind
    sources: tuple[str, ...]
    digest: str
    """This identifies the text itself, whatever files it came in."""
    train_bytes: int
    held_out_bytes: int
    held_out_from: Literal["same-text", "parallel", "built-in-sample"]
    records_read: int | None = None
    """A corpus has this many rows, JSON records or lines with text. Other kinds are not counted."""
    records_passed_over: int | None = None
    """This many more had no text in the column that was read."""
    chats: ChatsRead | None = None
    left_unread: tuple[str, ...] = ()
    """These fields and files hold what was not read, the largest first."""
    corpus_digests: tuple[str, ...] = ()
    """Each source of a corpus has its own digest too."""
    notes: tuple[str, ...] = ()
    """These name any sampling or pruning that bounded the work."""
