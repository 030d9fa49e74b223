"""The passages and pictures that an answer can rest on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from tidemill.asking.subjects import Subject
from tidemill.datatypes.media_info import Part
from tidemill.generation.messages import Picture
from tidemill.steps.chunks import chunk


@dataclass(eq=False)
class Evidence:
    subject: Subject
    place: Part
    # None for a picture, which is made only when a model is to see it.
    text: str | None = None
    picture: Picture | None = None
    # As the model and the answer name it, once it has been chosen.
    mark: str = ""

    @property
    def page(self) -> int | None:
        """None where there is only the one."""
        page, shape = self.place.page, self.subject.shape
        is_paged = (shape.pages or 0) > (shape.kind == "image")
        return page if page and (is_paged or page > 1) else None

    def cut(self, count: Callable[[str], int], size: int) -> Iterator["Evidence"]:
        """In parts of about `size` at most, which together hold all of it."""
        if self.text is None or len(self.text.encode(errors="replace")) <= size:
            yield self
        else:
            yield from (replace(self, text=text) for text in chunk(self.text, count, size))


def numbered(evidence: list[Evidence]) -> list[Evidence]:
    for number, one in enumerate(evidence, 1):
        one.mark = f"S{number}"
    return evidence
