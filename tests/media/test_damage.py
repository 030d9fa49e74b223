"""However a document is cut or corrupted, it ends in an outcome, with text that a database takes."""

import random
from contextlib import suppress

import pytest

from fixtures import office
from fixtures.documents import drawn_pdf, left_for_ocr, parsed, paste, scan_of, write
from tidemill.errors import InputError
from tidemill.media.containers import holds_members, members
from tidemill.media.pixels import pixels
from tidemill.media.sniff import sniff

ROUNDS = 30
TEXT = "La marée remplit le bassin, puis la roue tourne. " * 5
PICTURE = scan_of("Ebb", (300, 300))
FILES = [("a.txt", TEXT.encode()), ("b.txt", b"ebb")]


def _pdf(path, text):
    drawn_pdf(
        path, lambda c: (write(c, text), paste(c, PICTURE, (72, 72, 200, 200))), lambda c: paste(c, PICTURE)
    )


MAKERS = {
    **office.MAKERS,
    "pdf": _pdf,
    "docx": lambda path, text: office.word(path, "", PICTURE),
    "eml": lambda path, text: office.mime_mail(path, text, FILES),
    "msg": lambda path, text: office.outlook_mail(path, text, FILES),
    "txt": lambda path, text: path.write_text(text, "utf-16"),
    "csv": lambda path, text: path.write_text(f'a,b\n"{text}",2\n' * 5, "utf-8"),
    "zip": lambda path, text: office.zip_of(path, dict(FILES)),
    "tar": lambda path, text: office.tar_of(path, FILES),
    "tgz": lambda path, text: office.tar_of(path, FILES, "gz"),
}


def spoiled(data, chance):
    if chance.random() < 0.3:
        return data[: chance.randrange(1, len(data))]
    data = bytearray(data)
    for _ in range(chance.choice([1, 3, 20])):
        data[chance.randrange(len(data))] = chance.randrange(256)
    return data


@pytest.mark.parametrize("suffix", MAKERS)
def test_damage_always_ends_in_an_outcome(tmp_path, suffix):
    path = tmp_path / f"file.{suffix}"
    MAKERS[suffix](path, TEXT)
    whole, chance = path.read_bytes(), random.Random(suffix)
    for _ in range(ROUNDS):
        path.write_bytes(spoiled(whole, chance))
        trial = parsed(path)
        assert trial.outcome.status == "done" or trial.outcome.problem.message
        assert b"\0" not in trial.text.encode()
        if not trial.outputs:
            continue
        shape = sniff(path, path.name)
        for part in left_for_ocr(trial):
            with suppress(InputError):
                assert pixels(path, shape, part, shorter=32).mode == "RGB"
        with suppress(InputError):
            for name, chunks in members(path, shape) if holds_members(shape) else ():
                assert b"\0" not in name.encode()
                with suppress(InputError):
                    b"".join(chunks)
