"""No secret reaches a log, whoever logs it and in whichever format."""

import json
import os
import subprocess
import sys

import pytest

from tidemill.monitoring.redaction import redact


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgresql://mill:hunter2@db/mill is away", "postgresql://***@db/mill is away"),
        ("redis://:hunter2@cache:6379/0", "redis://***@cache:6379/0"),
        ("amqp://mill:p@ss/w0rd@broker//", "amqp://***@broker//"),
        ("https://hunter2@files.example/a.pdf", "https://***@files.example/a.pdf"),
        ("https://s3.example/a?X-Amz-Signature=hunter2&b=c failed", "https://s3.example/a?*** failed"),
        ("https://files.example/a?hunter2 failed", "https://files.example/a?*** failed"),
        ('"GET /a.pdf?sv=1&sig=hunter2 HTTP/1.1"', '"GET /a.pdf?*** HTTP/1.1"'),
        ("{'Authorization': 'Bearer hunter2'}", "{'Authorization': 'Bearer ***'}"),
        ("authorization: Basic aHVudGVyMg==", "authorization: Basic ***"),
        (f"no key tm_{'aB3-_' * 8}xyz here", "no key tm_*** here"),
        ("Cookie: tidemill_session=hunter2; a=b", "Cookie: tidemill_session=***; a=b"),
        ("X-API-Key: hunter2", "X-API-Key: ***"),
        ("host=db password=hunter2 port=1", "host=db password=*** port=1"),
        ("{'password': 'hunter 2', 'port': 1}", "{'password': ***, 'port': 1}"),
    ],
)
def test_secrets_are_known_by_their_shape(text, masked):
    assert redact(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "ocr: 8 of job 12 is taken back: crashed in infer",
        "https://files.example:8443/logo@2x.png",
        "Is the server running? Check that port=5432 is open.",
        "This file needs a password: save a copy without one.",
        "It must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.",
        "pool-12@host ready.",
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text


PROGRAM = """
import logging, threading
from tidemill.monitoring import logs
from tidemill.settings import Settings

logs.configure(Settings.load())
secret = "".join(["hunter", "22"])

def fail():
    try:
        raise OSError(f"postgresql://mill:{secret}x@db/mill")
    except OSError as error:
        raise ValueError(f"https://files.example/a?sig={secret}y") from error

with logs.about(job=7, batch=9):
    logging.getLogger("tidemill").warning("the password was %s, for caf\\udce9", secret)
thread = threading.Thread(target=fail)
thread.start()
thread.join()
fail()
"""


def logged(program, log_format):
    given = {"TIDEMILL_LOG_FORMAT": log_format, "TIDEMILL_BROKER_URL": "redis://:hunter%322@127.0.0.1/0"}
    return subprocess.run(
        [sys.executable, "-c", program], env=os.environ | given, capture_output=True, text=True
    ).stderr


def test_text_logs_hold_no_secret_even_through_a_librarys_own_handler():
    said = logged(PROGRAM.replace("secret = ", "logging.basicConfig(); secret = "), "text")
    assert said.count("ValueError: https://files.example/a?***") == 2
    assert "WARNING:tidemill:the password was ***" in said and "hunter" not in said


def test_json_logs_hold_ids_and_tracebacks_and_no_secret():
    said = logged(PROGRAM, "json")
    warning, *errors = map(json.loads, said.splitlines())
    assert (warning["level"], warning["job"], warning["batch"]) == ("warning", 7, 9)
    assert warning["message"] == "the password was ***, for caf\\udce9"
    assert ["postgresql://***@db/mill" in error["exception"] for error in errors] == [True, True]
    assert "job" not in errors[0] and "hunter" not in said
