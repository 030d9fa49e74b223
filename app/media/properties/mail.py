"""An e-mail's subject, sender and date."""

from email.utils import parseaddr, parsedate
from pathlib import Path

from tidemill.datatypes.properties import Properties
from tidemill.media.properties.values import day_of, tidy
from tidemill.media.text import mail


def read(path: Path, format: str) -> Properties:
    headers = mail.load(path, format).headers
    sender, sent = headers.get("From", ""), headers.get("Date", "")
    # Outlook's own name for the sender is not quoted, and may hold a comma.
    name = parseaddr(sender)[0] or sender.partition("<")[0].strip() or sender.strip("<>")
    day = day_of("{:04}-{:02}-{:02}".format(*parts) if (parts := parsedate(sent)) else sent)
    return Properties(date=day, title=tidy(headers.get("Subject")), author=tidy(name), is_final=True)
