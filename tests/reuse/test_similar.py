"""What counts as similar, and what only shares a template."""

import random

import numpy as np
from PIL import Image

from fixtures.invoices import Style, invoice
from fixtures.sound import clip, silence, write_sound
from tidemill.media.sniff import sniff
from tidemill.reuse.pairs import likely_pairs
from tidemill.reuse.similar_pictures import grey_of, look_alike
from tidemill.reuse.similar_sounds import moments_of, sound_alike
from tidemill.reuse.similar_texts import Wording
from tidemill.steps.base import File


def prose(seed, count=400):
    chance = random.Random(seed)
    return ["".join(chance.choices("abcdefgh", k=4)) for _ in range(count)]


def receipt(seed):
    chance = random.Random(seed)
    sums = f"no {chance.randrange(10**6)} till {chance.randrange(100)} total {chance.random():.2f}"
    return Wording.of(f"{' '.join(prose(0, 80))} tel 555-0199 {sums}")


def test_a_draft_resembles_its_text_but_an_excerpt_or_another_text_does_not():
    text, draft = prose(1), prose(1)
    draft[100:130], draft[300] = prose(2, 50), "1999"
    whole = Wording.of(" ".join(text))
    assert whole.resembles(Wording.of(" ".join(draft)))
    assert not whole.resembles(Wording.of(" ".join(text[:60])))
    assert not whole.resembles(Wording.of(" ".join(prose(3))))
    assert Wording.of("Thank you") is Wording.of("") is None


def test_receipts_of_one_shop_do_not_resemble_each_other():
    assert receipt(1).resembles(receipt(1))
    assert not any(receipt(0).resembles(receipt(seed)) for seed in range(1, 30))


def test_a_template_yields_few_pairs_and_hides_no_draft():
    chance = np.random.default_rng(1)
    held = [
        np.concatenate([np.arange(200), chance.integers(1000, 2**32, 10)]).astype(np.uint32)
        for _ in range(2000)
    ]
    held[1900] = held[7]
    pairs = likely_pairs(held, 2)
    assert (7, 1900) in pairs
    assert len(pairs) <= 4 * len(held)
    assert likely_pairs([np.zeros(0, np.uint32)] * 2, 2) == []


def test_a_rescan_and_a_crop_look_alike_but_another_invoice_does_not():
    style = Style(120, (5, 6))
    page = invoice(1, style)
    rescan = page.rotate(2, Image.Resampling.BICUBIC, expand=True, fillcolor="white").point(
        lambda level: 0.8 * level + 30
    )
    assert look_alike(grey_of(page), grey_of(rescan))
    assert look_alike(grey_of(page), grey_of(page.crop((20, 30, 580, 500))))
    assert not look_alike(grey_of(page), grey_of(invoice(2, style)))
    assert not look_alike(grey_of(page), np.full((9, 900), 255, np.uint8))


def test_a_recording_sounds_alike_in_another_codec(tmp_path):
    def moments(name, samples, **options):
        path = write_sound(tmp_path / name, samples, **options)
        return moments_of(File(path, sniff(path, name)))

    original = moments("a.wav", clip("miller"))
    assert sound_alike(
        original, moments("b.mp3", np.concatenate([silence(0.31), clip("miller") / 2]), rate=44100)
    )
    assert not sound_alike(original, moments("c.wav", clip("coat")))
    assert not sound_alike(moments("d.wav", silence(3)), moments("e.flac", silence(3)))
