"""How many failed items are still a success."""

import re
from fractions import Fraction

from tidemill.errors import UsageError

PATTERN = r"^([0-9]{1,15}|(100(\.0{1,9})?|[0-9]{1,2}(\.[0-9]{1,9})?)%)$"


def checked(max_failures: int | str | None) -> str | None:
    if max_failures is None:
        return None
    if not re.fullmatch(PATTERN, given := str(max_failures).replace(" ", "")):
        raise UsageError(
            f"max-failures cannot be {max_failures!r}. Give a count or a share, as in 20 or 0.5%."
        )
    return given


def allowed(max_failures: str | None, total: int) -> int:
    if max_failures and max_failures.endswith("%"):
        return int(total * Fraction(max_failures.removesuffix("%")) / 100)
    return int(max_failures or 0)
