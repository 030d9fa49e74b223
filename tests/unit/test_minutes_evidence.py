import random

import pytest

from tidemill.steps.base import Segment
from tidemill.steps.minutes_evidence import Evidence, sentences_of
from tidemill.steps.minutes_notes import Notes

MEETING = (
    "We decided to move the launch to March. Sarah will send the updated report by next Friday. "
    "Someone should fix the printer. David, please call the supplier tomorrow. We won't raise the prices."
)


def evidence(text):
    said = text.split("|")
    return Evidence(sentences_of([Segment(one, start=10 * n, end=10 * n + 9) for n, one in enumerate(said)]))


@pytest.mark.parametrize(
    ("said", "task", "given", "kept"),
    [
        (MEETING, "Send the report", ("Sarah", "Friday"), ("Sarah", "next Friday")),
        (MEETING, "Send the report", ("sarah", "2027-01-08"), ("Sarah", "next Friday")),
        (MEETING, "Call the supplier", ("David", "tomorrow"), ("David", "tomorrow")),
        (MEETING, "Call the supplier", ("David Jones", "Monday"), (None, "tomorrow")),
        (MEETING, "Fix the printer", ("Sarah", "Friday"), (None, None)),
        (MEETING, "Fix the printer", ("David", "tomorrow"), (None, None)),
        (MEETING, "Fix the printer", ("Someone", "the printer"), (None, None)),
        (MEETING, "Sarah fixes the printer by next Friday", ("Sarah", "next Friday"), (None, None)),
        (MEETING, "Move the launch", ("We", "March"), (None, None)),
        (
            "Someone should fix the printer.|Tom will do that by Monday.",
            "Fix the printer",
            ("Tom", "Monday"),
            ("Tom", "Monday"),
        ),
        (
            "Tom will do that by Monday. Someone should fix the printer.",
            "Fix the printer",
            ("Tom", "Monday"),
            (None, None),
        ),
        ("Someone should fix the printer. Thanks, Tom.", "Fix the printer", ("Tom", None), (None, None)),
        (
            "Someone should fix the printer. Tom can't do that.",
            "Fix the printer",
            ("Tom", None),
            (None, None),
        ),
        ("Tom? Could you fix the printer?", "Fix the printer", ("Tom", None), ("Tom", None)),
        ("Can you fix the printer, Tom?", "Fix the printer", ("Tom", None), ("Tom", None)),
        ("Tom, I will fix the printer.", "Fix the printer", ("Tom", None), (None, None)),
        ("Tom said the printer needs fixing.", "Fix the printer", ("Tom", None), (None, None)),
        ("Tom is away and the printer needs fixing.", "Fix the printer", ("Tom", None), (None, None)),
        ("Send the report to Tom.", "Send the report", ("Tom", None), (None, None)),
        ("Ann will ask Tom to check the report.", "Check the report", ("Tom", None), ("Tom", None)),
        ("The audit is assigned to Tom.", "The audit", ("Tom", None), ("Tom", None)),
        ("The printer should be fixed.", "Fix the printer", ("The printer", None), (None, None)),
        ("Annabel will send the report.", "Send the report", ("Ann", None), (None, None)),
        ("We will send the report, as we may.", "Send the report", ("Will", "May"), (None, None)),
        ("Ann and Bo will paint the hall.", "Paint the hall", ("Ann and Bo", None), ("Ann and Bo", None)),
        (
            "The design team will draw the logo.",
            "Draw the logo",
            ("the design team", None),
            ("design team", None),
        ),
        (
            "Ann writes the notes by Monday and Bo will book the room.",
            "Book the room",
            ("Ann", "Monday"),
            (None, None),
        ),
        ("Ann will fix what broke last Monday.", "Fix what broke", ("Ann", "Monday"), ("Ann", None)),
        ("Ann will order 15 chairs.", "Order chairs", ("Ann", "15"), ("Ann", None)),
        ("Ann will pay by the end of the month.", "Pay", ("Ann", None), ("Ann", "end of the month")),
        ("Ann will pay by March 15th.", "Pay", ("Ann", "March 15, 2027"), ("Ann", "March 15th")),
        ("Ann will pay no later than Friday.", "Pay", ("Ann", "Friday"), ("Ann", "Friday")),
        ("Ann will pay, but not by Friday.", "Pay", (None, "Friday"), (None, None)),
        ("Ann will pay by Monday, sorry, I mean by Friday.", "Pay", ("Ann", "Friday"), ("Ann", "Friday")),
        ("Ann will pay by Monday and book the room.", "Book the room", ("Ann", None), ("Ann", None)),
        ("Bo will pay because Ann is away until Monday.", "Pay", ("Bo", None), ("Bo", None)),
        ("Ann will cut the price by 15%.", "Cut the price", ("Ann", "15"), ("Ann", None)),
        ("Ann will move the launch by two weeks.", "Move the launch", ("Ann", None), ("Ann", None)),
        ("Ann will check that we don't overpay.", "Check", ("Ann", None), ("Ann", None)),
        ("Someone should fix the printer that Tom will use.", "Fix the printer", ("Tom", None), (None, None)),
        ("Fix the printer because Tom will need it.", "Fix the printer", ("Tom", None), (None, None)),
        ("Tom broke the printer.", "Fix the printer", ("Tom", None), (None, None)),
        ("Tom, fix the printer.", "Fix the printer", ("Tom", None), ("Tom", None)),
        ("Tom, could you fix the printer? No, I can't.", "Fix the printer", ("Tom", None), (None, None)),
        ("Tom, could you fix the printer? No problem.", "Fix the printer", ("Tom", None), ("Tom", None)),
        ("The report needs updating.", "Update the report", ("The report", None), (None, None)),
        ("Jonas schickt den Bericht bis Freitag.", "Bericht", ("Jonas", "Freitag"), ("Jonas", "Freitag")),
        ("Jonas schickt den Bericht bis Freitag.", "Bericht", ("Petra", "Montag"), (None, None)),
    ],
)
def test_an_owner_and_a_date_are_kept_only_if_said_of_that_task(said, task, given, kept):
    action = evidence(said).action(task, None, *given)

    assert (action.owner, action.due) == kept


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("Someone should fix the printer.", "Mallory will fix the printer."),
        ("Someone should fix the printer.", "Fix the printer (owner: facilities)."),
        ("Someone should fix the printer.", "The team will fix the printer."),
        ("Someone should fix the printer.", "Will should fix the printer."),
        ("Someone should fix the printer.", "Fix the printer within a fortnight."),
        ("Someone should fix the printer.", "Fix the printer Ⓑⓞⓑ"),
        ("Someone should fix the printer.", "The team discussed the printer and Mallory."),
        ("Ann said someone should fix the printer.", "Ann should fix the printer."),
        ("Ann, I will fix the printer.", "Ann will fix the printer."),
        ("Tell Ann the printer needs fixing.", "Ann needs to fix the printer"),
        ("We need time to fix the printer.", "Tim to fix the printer."),
        ("Fix the printer by next Friday.", "Fix the printer by Friday."),
        ("Fix the printer in March for 20 people.", "Fix the printer in March 20."),
        ("We won't raise the prices.", "Raise the prices."),
        ("We decided against moving the launch.", "Move the launch."),
        ("We rejected the plan to close the office.", "Close the office."),
        ("We will buy laptops rather than tablets.", "Buy tablets."),
        ("We could raise the prices.", "We decided to raise the prices."),
        ("If it rains we move the party.", "Move the party."),
    ],
)
def test_prose_that_says_more_than_was_said_gives_way_to_the_speakers_words(said, written):
    assert evidence(said).note(written, 0).text == said
    assert evidence(said).action(written, 0, None, None).text == said


@pytest.mark.parametrize(
    "written",
    [
        "The team decided to move the launch to March.",
        "Sarah will send the report by next Friday.",
        "Fix the printer",
        "The team discussed the launch, the report and the printer.",
    ],
)
def test_faithful_prose_is_kept(written):
    assert evidence(MEETING).note(written, 0).text == written


def test_no_mix_of_words_states_an_invented_owner_or_date():
    chance, found = random.Random(1), evidence(MEETING)
    invented = ["Mallory", "legal", "Tuesday", "12/03", "soon", "Will", "May", "morgen", "张"]
    for _ in range(500):
        words = MEETING.split()[chance.randrange(30) :][: chance.randint(2, 8)]
        words.insert(chance.randint(0, len(words)), extra := chance.choice(invented))
        for note in found.note(" ".join(words), 0), found.action(" ".join(words), 0, extra, extra):
            assert note is None or extra not in repr(note).replace("We", "")


def test_times_come_from_the_words_and_not_from_the_line_that_is_cited():
    found = evidence("Good morning.|We decided to move|the launch. Thanks.|Any questions?")

    note = found.note("Move the launch", 999)

    assert (note.start, note.end, note.quote) == (10, 29, "We decided to move the launch.")
    assert found.note("The office closes for renovation.", 0) is None


def test_a_question_does_not_become_a_decision():
    assert evidence("Should we raise prices?").note("We should raise prices", 0).text.endswith("?")


@pytest.mark.parametrize(
    ("said", "retold", "owner"),
    [
        ("Mark will ring the landlord.", "Call property owner", "Mark"),
        ("Someone should ring the landlord.", "Call property owner", None),
        ("The website is down.|Tom, can you look into it?", "Investigate the website outage", "Tom"),
    ],
)
def test_a_task_that_is_retold_in_other_words_is_kept_as_it_was_said(said, retold, owner):
    action = evidence(said).action(retold, said.count("|"), owner, None)

    assert (action.text, action.owner) == (said.replace("|", " "), owner)


def test_two_people_keep_the_same_task():
    found = evidence("Ann will read the budget and Bo will read the budget.")
    notes = Notes(actions=[found.action("Read the budget", 0, owner, None) for owner in ("Ann", "Bo", "Bo")])

    assert [one.owner for one in Notes.joined([notes]).actions] == ["Ann", "Bo"]
