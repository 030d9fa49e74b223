import pytest

from tidemill.datatypes.media_info import WHOLE, MediaInfo, Part
from tidemill.datatypes.outcomes import Outcome
from tidemill.errors import Problem
from tidemill.pipeline.plan import Finished, input_hash, plan
from tidemill.steps.base import Input, Output, Segment
from tidemill.steps.registry import step_for
from tidemill.steps.route import build_route

PDF = MediaInfo("document", "pdf", pages=3)
PARSED = Output([Segment("first", page=1)], parts=[Part(page=2), Part(page=3)])
DAMAGED = Problem("corrupt", "It is damaged.")


@pytest.fixture(scope="module")
def decide():
    route = build_route(["embed-text", "ocr"])
    positions = {route_step.recipe.step: position for position, route_step in enumerate(route)}

    def decide(shape=PDF, **finished):
        by_position = {positions[name.replace("_", "-")]: needs for name, needs in finished.items()}
        decision = plan(route, [step_for(route_step.recipe) for route_step in route], shape, by_position)
        if isinstance(decision, Outcome):
            return decision
        return [(route[position].recipe.step, input.part.page, input.text) for position, input in decision]

    return decide


def done(output, part=WHOLE):
    return Finished(part, False, None, output)


def test_parse_leads_to_ocr_of_some_pages_and_then_to_embedding(decide):
    assert [step for step, *_ in decide()] == ["parse"]
    assert decide(parse=[done(PARSED)]) == [("ocr", 2, None), ("ocr", 3, None)]
    read = [done(Output(text=text), Part(page=page)) for page, text in ((2, "second"), (3, "third"))]
    assert decide(parse=[done(PARSED)], ocr=read) == [
        ("embed-text", 1, "first"),
        ("embed-text", 2, "second"),
        ("embed-text", 3, "third"),
    ]
    assert decide(parse=[done(PARSED)], ocr=read, embed_text=[done(None)] * 3) == Outcome("done")


def test_a_page_that_fails_is_named_and_the_rest_go_on(decide):
    read = [Finished(Part(page=2), True, DAMAGED, None), done(Output(text="third"), Part(page=3))]
    assert [page for _, page, _ in decide(parse=[done(PARSED)], ocr=read)] == [1, 3]
    status, problem = decide(parse=[done(PARSED)], ocr=read, embed_text=[done(None)] * 2)
    assert (status, problem.code) == ("failed", "partial")
    assert "ocr, page 2: It is damaged." in problem.message


def test_an_item_of_which_nothing_was_read_fails_with_the_cause(decide):
    assert decide(parse=[Finished(WHOLE, True, DAMAGED, None)]) == Outcome("failed", DAMAGED)


def test_an_item_that_no_step_applies_to_is_skipped(decide):
    status, problem = decide(MediaInfo("audio", "wav", seconds=1))
    assert (status, problem.code) == ("skipped", "no_step")


def test_an_input_is_named_by_exactly_what_is_read():
    text, csv = MediaInfo("document", "text"), MediaInfo("document", "csv")
    of_files = {
        input_hash(b"a", text, Input()),
        input_hash(b"b", text, Input()),
        input_hash(b"a", csv, Input()),
        input_hash(b"a", text, Input(Part(page=1))),
    }
    assert len(of_files) == 4
    assert input_hash(b"a", text, Input(Part(page=1), "same")) == input_hash(
        b"b", csv, Input(Part(page=9), "same")
    )


def test_the_order_of_steps_and_spelling_out_a_default_change_no_route():
    assert build_route(["ocr", "embed-text"]) == build_route(
        ["embed-text", "parse", "ocr"], params={"embed-text.overlap": "0"}
    )
