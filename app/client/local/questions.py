"""The part of the client that answers questions."""

import functools
import os
import threading
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Self

from tidemill.client.local.base import ClientBase, Source

if TYPE_CHECKING:
    from tidemill.asking.inputs import Given
    from tidemill.asking.inquiry import Inquiry
    from tidemill.asking.messages import Event, Question, Reply
    from tidemill.asking.resources import Resources

_opening = threading.Lock()


class Asking(ClientBase):
    def ask(self, question: str, *sources: Source, **options: Any) -> "Reply":
        """Answer from these files, folders and URLs or, with none, from what a search of the store finds.

        `options` are the fields of `Question`. An input that cannot be read is named in `Reply.left_out`.
        """
        from tidemill.asking.messages import reply_among

        return reply_among(self.ask_stream(question, *sources, **options))

    def ask_stream(self, question: str, *sources: Source, **options: Any) -> "Generator[Event, None, None]":
        """As `ask`, in events that end with a `Reply` or a `Failure`. Closing it stops the model."""
        from tidemill.asking.inputs import named
        from tidemill.asking.messages import Question

        checked = Question.of(question, options)
        return self.inquiry(checked, named(self._store, self.tenant, sources, self.own_folders())).events()

    def inquiry(self, question: "Question", given: "Given") -> "Inquiry":
        """A question that has been checked, and not yet begun."""
        from tidemill.asking.inquiry import Inquiry

        return Inquiry(self.resources, self.tenant, question, given, self._searcher)

    @property
    def resources(self) -> "Resources":
        """The models and processes that stay warm from one question to the next."""
        from tidemill.asking.resources import Resources

        with _opening:
            if os.getpid() not in self._resources_by_process:
                self._resources_by_process[os.getpid()] = Resources(self._store)
            return self._resources_by_process[os.getpid()]

    def for_tenant(self, tenant: str) -> Self:
        other = super().for_tenant(tenant)
        other._resources_by_process = self._resources_by_process
        return other

    def close(self) -> None:
        if resources := self._resources_by_process.get(os.getpid()):
            resources.close()
        super().close()

    @functools.cached_property
    def _resources_by_process(self) -> "dict[int, Resources]":
        """By process, since a fork must not talk to its parent's helpers."""
        return {}
