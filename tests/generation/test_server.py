"""Calls to a server, against faults that are staged."""

import json
import logging
import threading
import time
from email.utils import formatdate

import numpy as np
import pytest

from harness.chat_server import (
    CUT_OFF,
    HANG_UP,
    MID_STREAM_ERROR,
    NO_END,
    PAST_CONTEXT,
    ChatServer,
    Raw,
    Silence,
    Status,
    busy,
    images_of,
    text_of,
)
from harness.servers import until
from tidemill.errors import InputError, SetupError, UsageError
from tidemill.generation import server as calling
from tidemill.generation.image_inputs import blank
from tidemill.generation.messages import Answer, ModelDown, Prompt, Usage
from tidemill.generation.router import Router
from tidemill.generation.selection import Preferences, Task
from tidemill.settings import Settings

HELLO = Prompt.of("Say hello now")
KEY = "sk-very-secret-0123456789"
BROKEN = [
    MID_STREAM_ERROR,
    NO_END,
    HANG_UP,
    Status(500),
    Status(503),
    Raw(b"<html>Welcome</html>", "text/html"),
]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(calling, "_FIRST_PAUSE", 0.001)
    # A later server may get the same port.
    calling._refused_fields.clear()


@pytest.fixture
def server():
    with ChatServer("Hello to you") as running:
        yield running


@pytest.fixture
def other():
    with ChatServer("From the other") as running:
        yield running


@pytest.fixture
def writer(server, tmp_path):
    def make(urgent=False, preferences=None, **keys):
        server.register(tmp_path, **keys)
        return Router(Settings.load(home=tmp_path), urgent=urgent).writer(
            Task("t"), "staged", preferences or Preferences()
        )

    return make


def test_an_answer_streams_and_is_priced(writer, server):
    model = writer(
        model="theirs", input_price=1000, output_price=2000, options={"seed": 1}, omit=["temperature"]
    )
    *pieces, answer = model.stream(Prompt.of("Say hello now", schema={"type": "string"}))
    assert pieces == ["Hello", " to", " you"]
    assert answer == Answer("Hello to you", "stop", Usage("staged", 3, 3, 0.009))
    [sent] = server.requests
    assert (sent["model"], sent["seed"], "temperature" in sent) == ("theirs", 1, False)
    assert sent["response_format"]["json_schema"]["schema"] == {"type": "string"}


def test_images_go_only_to_a_model_that_takes_them(writer, server, tmp_path):
    with pytest.raises(UsageError, match="takes no images"):
        writer().complete(Prompt.of(blank(), "What?"))
    server.register(tmp_path, "eyes", inputs=["image"])
    Router(Settings.load(home=tmp_path)).writer(Task("t", images=True)).complete(Prompt.of(blank(), "What?"))
    assert [images_of(sent) for sent in server.requests] == [[blank().data]]


@pytest.mark.parametrize("fault", [*BROKEN, Silence(60)], ids=str)
def test_a_passing_fault_is_tried_again_and_leaves_no_trace(writer, server, fault):
    server.stage(fault)
    assert writer(timeout=0.5 if isinstance(fault, Silence) else 60).complete(HELLO).text == "Hello to you"
    assert len(server.requests) >= 2


@pytest.mark.parametrize("fault", BROKEN, ids=str)
def test_a_fault_that_meets_every_request_blames_no_input(writer, server, fault):
    server.reply = lambda _: fault
    with pytest.raises(ModelDown, match="The server of staged"):
        writer().complete(HELLO)


@pytest.mark.parametrize(("fault", "code"), [(Status(500), "model_failed"), (Status(400), "refused")])
def test_a_fault_that_meets_one_input_alone_is_its_own(writer, server, fault, code):
    server.reply = lambda body: fault if "hello" in text_of(body) else "OK"
    with pytest.raises(InputError) as raised:
        writer().complete(HELLO)
    assert raised.value.problem.code == code


@pytest.mark.parametrize("status", [400, 401, 404])
def test_a_wrong_set_up_is_for_a_person_to_mend(writer, server, status):
    server.reply = lambda _: Status(status)
    with pytest.raises(SetupError, match=f"answered {status}") as raised:
        writer().complete(HELLO)
    assert not isinstance(raised.value, ModelDown)


@pytest.mark.parametrize("fault", [MID_STREAM_ERROR, NO_END, HANG_UP])
def test_a_stream_that_has_begun_is_not_begun_again(writer, server, other, tmp_path, fault):
    other.register(tmp_path, "other")
    server.stage(fault)
    stream = writer(fallbacks=["other"]).stream(HELLO)
    assert next(stream) == "Hello"
    with pytest.raises(ModelDown):
        next(stream)
    assert (len(server.requests), other.requests) == (1, [])


def test_retry_after_is_waited_out(writer, server):
    server.stage(busy(0.3))
    assert writer().complete(HELLO).is_whole
    assert server.times[1] - server.times[0] >= 0.3


@pytest.mark.parametrize("after", [900, formatdate(time.time() + 3000, usegmt=True)], ids=["seconds", "date"])
def test_a_long_retry_after_keeps_every_call_away(writer, server, after):
    server.stage(busy(after))
    model = writer()
    for _ in range(2):
        with pytest.raises(ModelDown, match="rate limit"):
            model.complete(HELLO)
    assert len(server.requests) == 1


def test_an_answer_that_is_cut_off_says_so(writer, server):
    server.stage(CUT_OFF)
    answer = writer().complete(HELLO)
    assert (answer.text, answer.finish, answer.may_be_cached) == ("Hello", "length", False)


def test_a_prompt_past_the_context_is_refused(writer, server):
    model = writer(context=100)
    server.stage(PAST_CONTEXT)
    for prompt in (HELLO, Prompt.of("many words " * 100)):
        with pytest.raises(InputError, match="past the context"):
            model.complete(prompt)
    assert len(server.requests) == 1
    assert (
        model.room(Prompt.of("many words " * 100, max_tokens=1))
        < 0
        < model.room(Prompt.of("a", max_tokens=1))
    )


def test_vllms_other_words_for_a_long_prompt_are_known(writer, server):
    server.stage(Status(400, "The prompt (length 5000) is longer than the maximum model length of 4096."))
    with pytest.raises(InputError, match="past the context"):
        writer().complete(HELLO)


def test_calls_that_overflow_a_shared_context_are_made_again_one_at_a_time(writer, server):
    model, together = writer(), threading.Barrier(4, timeout=60)

    def overflow(_):
        if together.wait() == 0:
            server.reply, server.seconds = "Hello", 0.005
        together.wait()
        return Raw(b'data: {"error": {"code": 500, "message": "Context size has been exceeded."}}\n\n')

    server.reply = overflow
    assert [one.text for one in model.complete_all([HELLO] * 4)] == ["Hello"] * 4
    server.most_at_once = 0
    model.complete_all([HELLO] * 4)
    assert server.most_at_once == 1


def test_a_server_that_takes_no_system_message_blames_no_input(writer, server):
    refusal = Status(400, "System role not supported")
    server.reply = lambda body: refusal if body["messages"][0]["role"] == "system" else "Hello"
    with pytest.raises(SetupError, match="System role"):
        writer().complete(Prompt.of("Hello", system="Be brief."))


def test_other_ways_to_answer_are_understood(writer, server):
    choice = {"message": {"content": "Whole é"}, "finish_reason": "stop"}
    event = json.dumps({"choices": [choice | {"delta": choice["message"]}]}, ensure_ascii=False)
    server.stage(
        Raw(json.dumps({"choices": [choice]}).encode(), "application/json"),
        Raw(f": alive\r\n\r\nevent: message\r\ndata:{event}\r\n\r\n".encode()),
    )
    model = writer()
    answers = [model.complete(HELLO), model.complete(HELLO)]
    assert [one.text for one in answers] == ["Whole é"] * 2
    assert all(one.usage.input_tokens and one.usage.output_tokens for one in answers)


def test_many_calls_run_at_once_within_the_concurrency(writer, server):
    in_fours = threading.Barrier(4, timeout=60)
    # The pause is the time in which a fifth could come.
    server.reply, server.seconds = lambda body: (in_fours.wait(), text_of(body))[1], 0.05
    answers = writer(concurrency=4).complete_all([Prompt.of(f"call {n}") for n in range(8)])
    assert [one.text for one in answers] == [f"call {n}" for n in range(8)]
    assert server.most_at_once == 4


def test_the_key_goes_to_its_server_and_nowhere_else(writer, server, other, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, other.url)
    model = writer(api_key_env="THEIR_PASS")
    with pytest.raises(SetupError, match="THEIR_PASS holds no key"):
        model.complete(HELLO)
    monkeypatch.setenv("THEIR_PASS", f"{KEY}\n")
    moved = Status(307, headers={"Location": f"{other.url}/chat/completions"})
    for fault in (moved, Status(401, f"{KEY[:12]} is wrong"), Status(400, f"Bad {KEY}"), Status(500, KEY)):
        server.reply = lambda _, fault=fault: fault
        with pytest.raises(SetupError) as raised:
            model.complete(HELLO)
        assert KEY[:12] not in f"{raised.value}{caplog.text}"
    assert {sent["Authorization"] for sent in server.headers} == {f"Bearer {KEY}"}
    assert other.requests == []


def test_a_fallback_answers_while_the_model_is_down(writer, server, other, tmp_path):
    other.register(tmp_path, "other")
    server.reply = lambda _: Status(503)
    model = writer(fallbacks=["other"])
    answer = model.complete(HELLO)
    assert (answer.text, answer.usage.model, answer.may_be_cached) == ("From the other", "other", False)
    asked = len(server.requests)
    assert model.complete(HELLO).fell_back
    assert len(server.requests) == asked
    other.reply = lambda _: PAST_CONTEXT
    with pytest.raises(ModelDown, match="staged"):
        model.complete(HELLO)


def test_a_fallback_answers_for_a_model_that_is_past_the_longest_wait(writer, server, other, tmp_path):
    other.register(tmp_path, "other")
    server.stage(Silence(60))
    assert writer(preferences=Preferences(max_wait=0.1), fallbacks=["other"]).complete(HELLO).fell_back
    assert len(until(lambda: server.requests)) == 1


def test_vectors_come_in_order_and_of_unit_length(server, tmp_path):
    server.register(tmp_path, output="embeddings", input_price=1e6)
    spent = []
    router = Router(Settings.load(home=tmp_path), spend=spent.append)
    embedder = router.embedder_of(router.registry.named("staged").pinned())
    server.stage(Raw(b'{"data": [{"embedding": [1, 0]}]}', "application/json"))
    vectors = embedder.embed(["tide mill", "other words"] * 20)
    assert vectors.shape == (40, 32)
    assert np.allclose(vectors[::2] @ vectors[0], 1) and vectors[0] @ vectors[1] < 0.9
    assert sum(one.cost for one in spent) == 80


def test_an_image_comes_as_bytes_and_no_link_is_followed(server, other, tmp_path):
    server.register(tmp_path, output="image", call_price=0.04)
    image_generator = Router(Settings.load(home=tmp_path)).image_generator("ask")
    painting = image_generator.paint("a mill")
    assert (painting.data[:4], painting.media_type, painting.usage.cost) == (b"\x89PNG", "image/png", 0.04)
    server.stage(Raw(json.dumps({"data": [{"url": other.url}]}).encode(), "application/json"))
    with pytest.raises(SetupError, match="no link is followed"):
        image_generator.paint("a mill")


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("<think>Hm.</think>\n\nHello", "Hello"),
        ("Hm.\n</think>\nHello", "Hello"),
        ("<think>Hm, and then", ""),
        ("It ends with </think> there.", "It ends with </think> there."),
    ],
)
def test_a_reasoning_models_thoughts_are_no_part_of_its_answer(server, tmp_path, said, kept):
    server.reply = said
    server.register(tmp_path)
    assert Router(Settings.load(home=tmp_path)).writer(Task("t")).complete(HELLO).text == kept


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        (["\n<th", "ink>Hm", ".</th", "ink>", "\n\n", "Hello", " you"], "Hello you"),
        (["<think>", "Hm, and then"], ""),
        (["<th", "ing> is a tag"], "<thing> is a tag"),
        (["<"], "<"),
        (["Write", " <think>", " first"], "Write <think> first"),
        (["Write\n<think>", "\n</think> first"], "Write\n<think>\n</think> first"),
    ],
)
def test_thoughts_are_not_streamed_either(writer, server, sent, kept):
    server.stage(_stream_of(sent, "stop"))
    *pieces, answer = writer().stream(HELLO)
    assert "".join(pieces) == answer.text == kept


@pytest.mark.parametrize(
    ("sent", "reason", "kept"),
    [
        (["Hm", ".\n</th", "ink>\n\n", "Hello", " you"], "stop", ["Hello", " you"]),
        (["Hm.</think>Hello"], "length", ["Hello"]),
        (["Hm", ", and then"], "length", []),
        (['{"a":', " 1}"], "stop", ['{"a": 1}']),
        ([{"reasoning": "Hm."}, "Hello", " you"], "length", ["Hello", " you"]),
    ],
)
def test_thoughts_that_a_template_opens_are_held_back(writer, server, sent, reason, kept):
    server.stage(_stream_of(sent, reason))
    *pieces, answer = writer(thinks=True).stream(HELLO)
    assert ([*filter(None, pieces)], answer.text) == (kept, "".join(kept))


def test_a_stream_that_breaks_off_within_thoughts_is_asked_for_again(writer, server):
    server.stage(_stream_of(["<think>", "Hm"], None))
    *pieces, answer = writer().stream(HELLO)
    assert "".join(pieces) == answer.text == server.reply


def _stream_of(pieces, reason):
    deltas = [{"content": piece} if isinstance(piece, str) else piece for piece in pieces]
    events = [{"choices": [{"delta": delta, "finish_reason": reason}]} for delta in deltas]
    return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())


def test_a_web_page_in_place_of_an_answer_is_named(writer, server):
    server.reply = lambda _: Raw(b"<html>Sign in</html>", "text/html")
    with pytest.raises(ModelDown, match="sent a web page"):
        writer().complete(HELLO)


def test_fields_that_a_reasoning_model_refuses_are_left_out_from_then_on(writer, server):
    def reply(body):
        if "max_tokens" in body:
            return Status(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in body:
            return Status(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return "Hello"

    server.reply, model = reply, writer()
    assert [one.text for one in model.complete_all([HELLO] * 4)] == ["Hello"] * 4
    server.requests.clear()
    model.complete(HELLO)
    assert [sent["max_completion_tokens"] for sent in server.requests] == [HELLO.max_tokens + 4000]


def test_a_refused_field_that_the_table_asks_for_is_for_a_person_to_mend(writer, server):
    server.reply = lambda _: Status(400, "Unsupported value: 'temperature' does not support 2.")
    with pytest.raises(SetupError, match=r"temperature.*Check its table"):
        writer(options={"temperature": 2}).complete(HELLO)


def test_an_image_model_need_not_know_response_format(server, tmp_path):
    server.register(tmp_path, output="image")
    server.stage(Status(400, "Unknown parameter: 'response_format'."))
    assert (
        Router(Settings.load(home=tmp_path)).image_generator("ask").paint("a mill").media_type == "image/png"
    )
    assert ["response_format" in sent for sent in server.requests] == [True, False]


def test_a_request_that_no_wait_would_let_through_is_too_long(writer, server):
    server.stage(Status(429, "Request too large on tokens per min (TPM): Limit 30000, Requested 31538."))
    with pytest.raises(InputError) as caught:
        writer().complete(HELLO)
    assert (caught.value.problem.code, len(server.requests)) == ("too_long", 1)
