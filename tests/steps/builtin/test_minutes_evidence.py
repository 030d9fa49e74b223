import random

import pytest

from tidemill.steps.base import Segment
from tidemill.steps.builtin.minutes.evidence import Evidence, sentences_of
from tidemill.steps.builtin.minutes.notes import Notes

MEETING = (
    "We decided to move the launch to March. Sarah will send the updated report by next Friday. "
    "Someone should fix the printer. David, please call the supplier tomorrow. We won't raise the prices."
)
# None of these leaves it to Ann to send the report.
NOT_ANNS = [
    "Thanks, Ann. I will send the report.",
    "Thanks Ann I will send the report.",
    "Ann, I will send the report.",
    "Who wrote it? Ann. Please send the report.",
    "Please send the report. Thanks, Ann.",
    "Send the report to Ann.",
    "Can you send the report to our lawyer, Ann?",
    "Ask Bob whether Ann can send the report.",
    "Ask Ann whether Carol can send the report.",
    "Bob will ask Ann to send the report.",
    "Ann will ask Bob to send the report.",
    "Ann, remind Bob to send the report.",
    "Ann, did Bob send the report?",
    "Ann's assistant will send the report.",
    "The person who replaces Ann will send the report.",
    "The firm run by Bob and Ann will send the report.",
    "Annabel will send the report.",
    "Ann won't send the report.",
    "Ann will not send the report.",
    "Ann will no longer send the report.",
    "Ann refuses to send the report.",
    "Neither Bob nor Ann will send the report.",
    "Bob or Ann will send the report.",
    "Ann will send the report or Bob will.",
    "Bob, not Ann, will send the report.",
    "Ann will send the report?",
    "Ann will receive the report.",
    "Ann can send the report.",
    "Ann, sent the report.",
    "Ann, don't send the report.",
    "Ann, you should have sent the report.",
    "Ann is waiting for the report.",
    "Ann is not sending the report.",
    "Ann was sending the report.",
    "I don't want Ann to send the report.",
    "We need Ann to send the report, or maybe Bob.",
    "So, tell Ann to send the report.",
    "Ann has until noon to ask Bob to send the report.",
    "Ann, send the report. No, I can't.",
    "Ann will send the report. Okay. Hm. No, Bob will do it.",
    "Ann will send the report. The deadline is Friday. Hm. No, Bob will do it.",
    "I doubt Ann will send the report.",
    "Bob thinks he will pay and Ann will send the report.",
    "Bob will check that Carol and Ann will send the report.",
    "If the board agrees, Ann will send the report.",
    "Ann will send the report and Bob will pay, if the board agrees.",
    "Ann was going to send the report.",
    "Ann should have sent the report.",
    "Ann always forgets to send the report.",
    "Ann said someone should send the report.",
    "Ann will be away, so someone should send the report.",
    "Someone should send the report because Ann will need it.",
    "Someone should send the report that Ann will read.",
    "Someone should send the report. Ann can't do that.",
    "Someone should send the report. Ann will do it. No, wait.",
    "Ann will do that. Someone should send the report.",
    "Ann, could you send the report? No, I can't.",
    "Ann, could you send the report? Sorry, I'm on holiday.",
    "Ann, could you send the report? I'm on leave.",
    "Ann, could you send the report? Hm. Okay, Bob then.",
    "Ann should send the report but she's ill so I'll take it.",
    "Ann will send the invoice and Bob the report.",
    "Let's have Ann's assistant send the report.",
    "Ann will send the report, sorry, I mean Bob.",
    "Ann will send the report, um, no, Bob.",
    "Ann will send the report. No, Bob.",
    "Ann will send the report. Make that Bob.",
    "Ann will send the report. Actually, Bob will do it.",
    "Ann will send the report. Let me do that.",
    "Ann will send the report. Lunch is late. The hall is warm. Bob will send the report.",
    "Ann will send the report. Lunch is late. The hall is warm. Bob is taking over the report.",
    "Ann will send the report. Lunch is late. The hall is warm. We don't need the report after all.",
]


def evidence(text):
    said = text.split("|")
    return Evidence(sentences_of([Segment(one, start=10 * n, end=10 * n + 9) for n, one in enumerate(said)]))


@pytest.mark.parametrize("said", NOT_ANNS)
def test_a_name_that_is_only_spoken_near_a_task_is_not_its_owner(said):
    action = evidence(said).action("Ann will send the report", 0, "Ann", None)

    assert (action.owner, action.is_traced) == (None, True)
    assert "report" in action.text


@pytest.mark.parametrize(
    ("said", "owner"),
    [
        ("Okay, so Tom will fix the printer.", "Tom"),
        ("We agreed that Tom Lee is going to fix the printer.", "Tom Lee"),
        ("Tom'll fix the printer. Thanks, Ann. We won't raise the prices.", "Tom"),
        ("Tom is responsible for fixing the printer.", "Tom"),
        ("Tom please fix the printer.", "Tom"),
        ("Tom's gonna fix the printer.", "Tom"),
        ("Tom will, uh, fix the printer, okay?", "Tom"),
        ("Tom, I need you to fix the printer.", "Tom"),
        ("Tom, would you mind fixing the printer? Sure.", "Tom"),
        ("Let's have Tom fix the printer.", "Tom"),
        ("Action item for Tom: fix the printer.", "Tom"),
        ("By Friday, Tom will fix the printer.", "Tom"),
        ("Tom? Could you fix the printer?", "Tom"),
        ("Tom, could you fix the printer? No problem. I'll do it.", "Tom"),
        ("Tom will fix the printer. Ann will test it.", "Tom"),
        ("Ann will order paper, Tom will fix the printer and Bo will pay.", "Tom"),
        ("Someone should fix the printer.|Tom will do that.", "Tom"),
        ("Ann will fix the printer. Actually, Tom will do it.", "Tom"),
        ("Ann will fix the printer. Tom will fix the printer instead.", "Tom"),
        ("Tom, fix the printer.", "Tom"),
        ("Hey Tom, can you fix the printer? I can do that.", "Tom"),
        ("Tom, you're in charge of fixing the printer.", "Tom"),
        ("Tom, make sure you fix the printer.", "Tom"),
        ("Tom, don't forget to fix the printer.", "Tom"),
        ("Tom, your job is to fix the printer.", "Tom"),
        ("Tom is fixing the printer.", "Tom"),
        ("Tom will be fixing the printer.", "Tom"),
        ("Tom's got to fix the printer.", "Tom"),
        ("Tom has until Friday to fix the printer.", "Tom"),
        ("I'd like Tom to fix the printer.", "Tom"),
        ("We'll have Tom fix the printer.", "Tom"),
        ("Let's get Tom to fix the printer.", "Tom"),
        ("Action item: Tom to fix the printer.", "Tom"),
        ("Tomorrow Tom will fix the printer.", "Tom"),
        ("Tom will fix the printer. It's due on Friday.", "Tom"),
        ("Someone should fix the printer. Tom can take care of that.", "Tom"),
        ("June Lee will fix the printer.", "June Lee"),
        ("Will will fix the printer.", "Will"),
        ("Émile will fix the printer.", "Émile"),
        ("Ann and Bo will fix the printer.", "Ann and Bo"),
        ("The design team will fix the printer.", "The design team"),
    ],
)
def test_a_task_that_is_plainly_given_has_its_owner(said, owner):
    assert evidence(said).action("Fix the printer", 0, owner.lower(), None).owner == owner


@pytest.mark.parametrize(
    ("said", "given", "kept"),
    [
        ("Ann will pay by next Friday.", "Friday", "next Friday"),
        ("Ann will pay by next Friday at the latest.", "2027-01-08", "next Friday"),
        ("Ann will pay by the end of the month.", None, "end of the month"),
        ("Ann will pay by March 15th.", "March 15, 2027", "March 15th"),
        ("Ann will pay no later than Friday.", "Friday", "Friday"),
        ("Ann will pay the rent tomorrow.", "tomorrow", "tomorrow"),
        ("Ann, can you pay on Friday?", "Friday", "Friday"),
        ("Ann will pay by Friday so we can move in.", "Friday", "Friday"),
        ("Thanks, Bo, I will pay by Friday.", "Friday", "Friday"),
        ("Someone should pay. Ann will do that by Monday.", "Monday", "Monday"),
        ("By Friday, Ann will pay.", "Friday", "Friday"),
        ("Can you pay by Friday, Ann?", "Friday", "Friday"),
        ("On Monday, Ann will pay.", "Monday", "Monday"),
        ("Next week Ann will pay.", None, "Next week"),
        ("Ann has until Friday to pay.", None, "Friday"),
        ("Ann will pay within two weeks.", None, "within two weeks"),
        ("Ann will pay in a couple of days.", "2 days", "in a couple of days"),
        ("Ann will pay by 5 p.m. on Friday.", None, "5 p.m. on Friday"),
        ("Ann will pay by 5 March.", None, "5 March"),
        ("Ann will pay by the twenty-first.", None, "twenty-first"),
        ("Ann will pay by the 15th.", None, "15th"),
        ("Ann will pay by close of business.", None, "close of business"),
        ("Ann will pay before our next meeting.", None, "our next meeting"),
        ("Ann will pay as soon as possible.", None, "as soon as possible"),
        ("Ann will pay first thing tomorrow.", "tomorrow", "first thing tomorrow"),
        ("Ann will pay for it tomorrow.", "tomorrow", "tomorrow"),
        ("Ann will pay the rent to Bo tomorrow.", "tomorrow", "tomorrow"),
        ("Ann will pay Bo and Cy by Friday.", None, "Friday"),
        ("Ann will have the pay finished by Friday.", None, "Friday"),
        ("Ann will pay. The deadline is Friday.", "Friday", "Friday"),
        ("Ann, can you pay? We need it by the end of the week.", "this week", "end of the week"),
        ("Ann will pay. The deadline is Friday. No, Monday.", "Friday", None),
        ("Ann will pay. The party is on Friday.", "Friday", None),
        ("On Monday Ann promised to pay.", "Monday", None),
        ("Morning, Ann, can you pay?", "morning", None),
        ("Ann will raise the pay by 2,500.", "2,500", None),
        ("Ann will raise the pay by $10000.", None, None),
        ("Ann will raise the pay by 20k.", None, None),
        ("Ann will raise the pay by 10-15.", None, None),
        ("Ann will cut the pay by one fifth.", None, None),
        ("Ann will list the pay by sprint.", None, None),
        ("Ann will cut the pay by 500 next month.", None, None),
        ("Ann will cut the pay by a quarter this year.", None, None),
        ("Ann will pay by Friday. Or Monday.", "Friday", None),
        ("Ann will pay by Friday. The deadline is Monday.", "Friday", None),
        ("Ann will pay by Friday and sign by Monday.", "Friday", None),
        ("Ann will pay Bo will sign by Monday", None, None),
        ("Ann will pay three days.", "three days", None),
        ("Ann will pay the first quarter.", "first quarter", None),
        ("Ann will pay the bills from before March.", "March", None),
        ("Ann will pay all bills received before March.", "March", None),
        ("Ann will pay the bills due on Friday.", "Friday", None),
        ("Ann will pay, the board meets on Friday.", "Friday", None),
        ("Ann will pay and Bo signs by Friday.", "Friday", None),
        ("Ann will pay as the audit starts on Monday.", "Monday", None),
        ("Ann, can you pay by Friday? Monday works better.", "Friday", None),
        ("Ann will pay once Bo signs on Friday.", "Friday", None),
        ("Ann will pay the bill we got today.", "today", None),
        ("Ann will pay.", "Friday", None),
        ("Ann will pay what we owed last Monday.", "Monday", None),
        ("Ann will pay for the party on Friday.", "Friday", None),
        ("Ann will pay 15.", "15", None),
        ("Ann will pay less by 15%.", "15", None),
        ("Ann will pay later by two weeks.", "two weeks", None),
        ("Ann will pay, but not by Friday.", "Friday", None),
        ("Ann will pay by Monday, sorry, I mean by Friday.", "Monday", None),
        ("Ann will pay by Monday. Make that Friday.", "Monday", None),
        ("Ann will pay if Bo signs by Friday.", "Friday", None),
        ("Ann will pay because Bo is away until Monday.", "Monday", None),
        ("Ann will pay and Bo will sign by Friday.", "Friday", None),
        ("Ann was to pay by Friday.", "Friday", None),
    ],
)
def test_a_date_is_kept_only_if_it_was_said_of_that_task(said, given, kept):
    assert evidence(f"{said} Thank you.").action("Pay", 0, "Ann", given).due == kept


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        (("Send the report", "Sarah", "Friday"), ("Send the updated report", "Sarah", "next Friday")),
        (("Mallory fixes the printer", "Sarah", "Friday"), ("Fix the printer", None, None)),
        (("Fix the printer", "Someone", "the printer"), ("Fix the printer", None, None)),
        (
            ("Call the supplier", "David Jones", None),
            ("David, please call the supplier tomorrow.", None, None),
        ),
        (("Move the launch", "We", "March"), ("We decided to move the launch to March.", None, None)),
        (("Raise the prices", None, None), ("We won't raise the prices.", None, None)),
    ],
)
def test_a_task_is_in_the_speakers_words(written, kept):
    action = evidence(MEETING).action(written[0], None, *written[1:])

    assert (action.text, action.owner, action.due) == kept


def test_a_task_that_is_taken_back_is_shown_with_what_takes_it_back():
    found = evidence("Ann will pay the rent by Monday.|Lunch is late.|Bob will pay the rent instead.")

    action = found.action("Pay the rent", 0, "Ann", "Monday")

    assert action.text == "Ann will pay the rent by Monday. … Bob will pay the rent instead."
    assert (action.owner, action.due, action.end) == (None, None, 29)


@pytest.mark.parametrize(
    ("said", "task", "owner"),
    [
        ("Jonas will den Bericht keinesfalls bis Freitag schicken.", "den Bericht schicken", "Jonas"),
        ("Jonas, ich schicke den Bericht bis Freitag.", "Bericht schicken", "Jonas"),
        ("Ana pregunta si Luis enviará el informe el viernes.", "Enviar el informe", "Ana"),
        ("小王说小李周五发报告。", "发报告", "小王"),
    ],
)
def test_in_another_language_a_task_is_its_whole_sentence(said, task, owner):
    action = evidence(said).action(task, None, owner, "Freitag")

    assert (action.text, action.owner, action.due, action.is_traced) == (said, None, None, True)


def test_no_mix_of_words_states_an_invented_owner_or_date():
    chance, found = random.Random(1), evidence(MEETING)
    invented = ["Mallory", "legal", "Tuesday", "12/03", "soon", "Will", "May", "morgen", "张"]
    for _ in range(300):
        words = MEETING.split()[chance.randrange(30) :][: chance.randint(2, 8)]
        words.insert(chance.randint(0, len(words)), extra := chance.choice(invented))
        for note in found.note(" ".join(words), 0), found.action(" ".join(words), 0, extra, extra):
            assert extra not in repr(note)


def test_times_come_from_the_words_and_not_from_the_line_that_is_cited():
    found = evidence("Good morning.|We decided to move|the launch. Thanks.|Any questions?")

    note = found.note("Move the launch", 999)

    assert (note.start, note.end, note.text) == (10, 29, "We decided to move the launch.")


@pytest.mark.parametrize(
    ("line", "kept"), [(1, ("The landlord is waiting to hear from us.", 10, 19)), (7, ("", 0, 19))]
)
def test_a_task_that_is_retold_in_other_words_is_kept_as_untraced(line, kept):
    found = evidence("David will call the supplier.|The landlord is waiting to hear from us.")

    action = found.action("Call property owner", line, "David", "Monday")

    assert (action.text, action.start, action.end) == kept
    assert (action.is_traced, action.owner, action.due) == (False, None, None)


def test_two_people_keep_the_same_task():
    found = evidence("Ann will read the budget and Bo will read the budget.")
    notes = Notes(actions=[found.action("Read the budget", 0, owner, None) for owner in ("Ann", "Bo", "Bo")])

    assert [one.owner for one in Notes.joined([notes]).actions] == ["Ann", "Bo"]
