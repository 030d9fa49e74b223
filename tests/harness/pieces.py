"""Steps that note each piece that their model is given."""

from harness.steps import echo, misbehave, note
from tidemill.steps.base import Output, Segment, Step
from tidemill.steps.builtin.embed_text import EmbedText

LINES = "harness.pieces:Lines"
OTHER_LINES = "harness.pieces:OtherLines"
NOTED_EMBEDDER = "harness.pieces:NotedEmbedder"


class Lines(Step):
    """Gives `echo` of each line of a text file."""

    kinds = frozenset({"document"})
    gives_text = True

    def prepare(self, input, file):
        return file.path.read_text().splitlines()

    def load(self, device):
        return echo

    def infer(self, model, batch):
        for (line,) in batch:
            misbehave(line, "infer")
        note("inferred", [line for (line,) in batch])
        return [Output([Segment(model(line))]) for (line,) in batch]

    def pieces(self, prepared):
        return [[line] for line in prepared]

    def join(self, prepared, outputs):
        return Output([output.segments[0] for output in outputs])

    def split(self, output):
        return [Output([segment]) for segment in output.segments]


class OtherLines(Lines):
    pass


class NotedEmbedder(EmbedText):
    def infer(self, model, batch):
        note("inferred", [len(chunk.ids) for text in batch for chunk in text])
        return super().infer(model, batch)
