"""The real tagging model."""

from tidemill.models.hub import pin
from tidemill.models.runtime.devices import Device
from tidemill.models.text.tagger import Tagger
from tidemill.steps.extraction.spans import as_prose, spans


def test_names_are_found_all_through_a_long_text_whatever_its_batch_mates():
    tagger = Tagger(pin("dslim/bert-base-NER"), Device())
    long = "It rained 😀 [SEP] and then **Angela Merkel** visited Siemens in Zürich. " * 12
    short = "MEETING WITH ANGELA MERKEL IN BERLIN"
    found = [
        [(text[one.start : one.end], one.type) for one in spans(text, words)]
        for text, words in zip((long, short, ""), tagger([as_prose(long), as_prose(short), ""]), strict=True)
    ]
    assert found[0] == [("Angela Merkel", "person"), ("Siemens", "organisation"), ("Zürich", "place")] * 12
    assert found[1:] == [[("ANGELA MERKEL", "person"), ("BERLIN", "place")], []]
