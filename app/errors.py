"""An error's type decides its fate. Its message names the cause and the remedy."""

import msgspec


class TidemillError(Exception):
    """The base of every error that Tidemill raises on purpose."""


class UsageError(TidemillError):
    """The request itself is wrong, so nothing was submitted."""


class Malformed(UsageError):
    """A request over HTTP does not match the OpenAPI document."""


class NotFound(UsageError):
    """Also for what is another tenant's, which must look the same."""


class Forbidden(UsageError):
    """The operator has not allowed it."""


class Conflict(UsageError):
    """The request is at odds with an earlier one, or with what has changed since."""


class TooLarge(UsageError):
    """The request is past a limit, which the message names."""


class SetupError(TidemillError):
    """The machine or a service is at fault, not an input. No item fails; the work waits."""


class Outage(SetupError):
    """A fault of the set-up that passes, such as a database that is away or a full disk."""


class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    """Why an item or a result did not end well."""

    code: str
    message: str
    # If a step or a reader raised an exception.
    traceback: str | None = None


class InputError(TidemillError):
    """One input cannot be read, and trying again will not help. It fails at once.

    The message says "this file" and never its name: a result is shared by every source with the same bytes.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.problem = Problem(code, message)

    def __reduce__(self) -> tuple[object, ...]:
        return InputError, (self.problem.code, self.problem.message)


class SkippedInput(InputError):
    """The input is nothing that Tidemill reads, which is no failure."""
