"""What an output names, for finding the sources that name the same thing."""

import msgspec

# The type whose key is an invoice's vendor, date and total. The others are those of entities.
INVOICE = "invoice"
# Before an entity's type: a surname or an acronym. A search may go by it, but it is linked to nothing.
SHORT = "short "


class Mention(msgspec.Struct, frozen=True, order=True):
    """An output has at most one for each type and key."""

    type: str
    # Equal for spellings that differ only in form. It is short enough to be indexed.
    key: str
    spelling: str
