"""Images are made small for a model, but print stays legible."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw

from tidemill.datatypes.media_info import WHOLE, MediaInfo
from tidemill.generation.image_inputs import picture_of
from tidemill.generation.registry import Entry

MODEL = Entry(url="http://127.0.0.1:1/v1", inputs=("text", "image")).pinned()


@pytest.fixture
def prepared(tmp_path):
    def prepare(image, format="jpeg", **options):
        image.save(path := tmp_path / "image", format, **options)
        picture = picture_of(path, MediaInfo("image", format), WHOLE, MODEL)
        found = Image.open(io.BytesIO(picture.data))
        assert len(picture.data) <= 300_000 and found.size == (picture.width, picture.height)
        return found

    return prepare


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 2, (height, width, 3), np.uint8) * 255)


def test_a_photo_is_upright_within_the_limits_and_without_its_metadata(prepared):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Make] = 6, "Camera"
    found = prepared(noise(40, 30).resize((2400, 1800)), exif=exif, comment="private")
    assert found.size == (768, 1024)
    assert not found.getexif() and "comment" not in found.info


def test_what_compresses_badly_is_shrunk_until_it_fits(prepared):
    assert prepared(noise(1024, 1024), "png", compress_level=0).width < 1024


def test_transparency_is_white_and_nothing_is_enlarged(prepared):
    found = prepared(Image.new("RGBA", (30, 20)), "png")
    assert (found.size, found.getpixel((5, 5))) == ((30, 20), (255, 255, 255))


@pytest.mark.parametrize(("size", "width"), [((1700, 2200), 870), ((600, 3600), 600)])
def test_a_page_keeps_the_width_that_its_print_needs(prepared, size, width):
    page = Image.new("RGB", size, (235, 232, 220))
    for top in range(0, size[1], 60):
        ImageDraw.Draw(page).text((20, top), "Total 12.50 " * 12, "black", font_size=24)
    assert prepared(page).width == width
