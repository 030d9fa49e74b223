"""Generative steps that are no more than a prompt."""

from tidemill.generation.messages import Picture, Prompt
from tidemill.steps.generative import GenerativeStep

RETELL, DESCRIBE = "harness.generating:Retell", "harness.generating:Describe"


class Retell(GenerativeStep):
    task_name = "retell"

    def transform(self, data):
        return data.decode()

    def prompt(self, text):
        return Prompt.of(text, max_tokens=12)


class Describe(GenerativeStep):
    reads = "pixels"
    kinds = frozenset({"image"})

    @classmethod
    def prepared_type(cls):
        return Picture

    def prepare(self, input, file):
        return self.picture(file, input.part)

    def prompt(self, picture):
        return Prompt.of(picture, "What colour is this?", max_tokens=8)
