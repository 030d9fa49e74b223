import string

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from fixtures.ocr import tick_box
from tidemill.media.images.ticks import TICKED, UNTICKED, tick_of


def drawn(side, mark=None, margin=0.2, **style):
    """Drawn large and reduced, as a renderer or a scanner would."""
    image = Image.new("L", (round(200 + 400 * margin),) * 2, "white")
    tick_box(image, (200 * margin, 200 * margin), 199, mark, **style)
    return image.resize((round(side * (1 + 2 * margin)),) * 2, Image.LANCZOS)


@pytest.mark.parametrize("side", [14, 30, 90])
@pytest.mark.parametrize("style", [{}, {"outline": "#999"}, {"radius": 24}, {"width": 22}, {"margin": 0}])
@pytest.mark.parametrize("mark", [None, "tick", "cross", "flourish", "dot"])
def test_a_box_and_its_mark(side, style, mark):
    assert tick_of(np.asarray(drawn(side, mark, **style))) == (TICKED if mark else UNTICKED)


@pytest.mark.parametrize("mark", [None, "cross"])
def test_a_light_box_on_a_dark_ground_and_a_box_askew(mark):
    for image in (ImageOps.invert(drawn(30, mark)), drawn(30, mark).rotate(2, Image.BICUBIC, fillcolor=255)):
        assert tick_of(np.asarray(image)) == (TICKED if mark else UNTICKED)


@pytest.mark.parametrize("size", [20, 60])
def test_no_letter_is_a_box(size):
    for letter in string.ascii_letters + string.digits + "#@&%+=[]":
        image = Image.new("L", (2 * size, 2 * size), "black")
        ImageDraw.Draw(image).text((size / 2, size / 3), letter, "white", ImageFont.load_default(size))
        letter_alone = ImageOps.expand(ImageOps.invert(image.crop(image.getbbox())), 2, "white")
        assert tick_of(np.asarray(letter_alone)) is None, letter


def test_a_square_bullet_and_blank_paper_are_no_box():
    assert tick_of(np.pad(np.zeros((20, 20), np.uint8), 4, constant_values=255)) is None
    assert tick_of(np.full((20, 20), 250, np.uint8)) is None
