"""What an e-mail holds, whichever program saved it."""

from typing import NamedTuple

from tidemill.errors import InputError

HEADERS = ("From", "To", "Cc", "Bcc", "Date")

# A name with its bytes, or with why it has none.
Attachment = tuple[str, bytes | InputError]


class Body(NamedTuple):
    text: str
    is_html: bool = False
    unread: str | None = None


class Message(NamedTuple):
    # "Subject" and `HEADERS`.
    headers: dict[str, str]
    bodies: list[Body]
    attachments: list[Attachment]
    unread: str | None = None
