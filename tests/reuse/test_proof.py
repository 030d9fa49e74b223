"""A copy is proven only if it can be made again from the original."""

import io
import random

import cv2
import numpy as np
import pytest
import soundfile
from PIL import ExifTags, Image, ImageOps

from fixtures.invoices import CHANGES, FILTERS, Style, any_copying, encoded, invoice
from fixtures.sound import noise
from tidemill.media.sniff import sniff
from tidemill.reuse import webp
from tidemill.reuse.proof import could_shrink_to
from tidemill.reuse.whole_files import prove_file
from tidemill.steps.base import File
from tidemill.store.queries.copies import Evidence

PAGE = invoice(1)


def file(path):
    return File(path, sniff(path, path.name))


@pytest.fixture
def proof(tmp_path):
    def run(original, copy):
        for name, data in (("original", original), ("copy", copy)):
            (tmp_path / name).write_bytes(data)
        return prove_file(file(tmp_path / "original"), file(tmp_path / "copy"))

    return run


@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("format", ["JPEG", "WEBP", "PNG"])
def test_a_scaled_copy_is_made_again(proof, format, filter):
    evidence = proof(encoded(PAGE), encoded(PAGE, format, 75, 0.7, filter))
    assert (evidence.proof, evidence.size, evidence.scale) == ("made again", (280, 210), 0.7)
    assert filter.removeprefix("INTER_").lower() in evidence.filter


@pytest.mark.parametrize(
    "options",
    [{"subsampling": 0}, {"subsampling": 1}, {"progressive": True, "optimize": True}, {"quality": 50}],
)
def test_a_jpeg_is_made_again_however_it_was_saved(proof, options):
    page = invoice(1, change="signature")
    assert proof(encoded(page), encoded(page, "JPEG", **options)).compression == "JPEG"


def test_lossless_and_grey_copies(proof):
    assert proof(encoded(PAGE), encoded(PAGE, "WEBP", lossless=True)) == Evidence("same pixels")
    assert proof(encoded(PAGE), encoded(PAGE.convert("RGBA"), "BMP")) == Evidence("same pixels")
    assert proof(encoded(PAGE), encoded(PAGE.convert("L"), "JPEG", scale=0.8))
    assert not proof(
        encoded(invoice(1, change="colour")), encoded(invoice(1, change="colour").convert("L"), "JPEG")
    )


@pytest.mark.parametrize("change", CHANGES)
def test_no_change_is_proven_a_copy(proof, change):
    chance = random.Random(change)
    for seed in range(6):
        style = Style(150, (3, 2), points=6, ink=chance.choice((0, 120)))
        plain, changed = invoice(seed, style), invoice(seed, style, change)
        how = any_copying(chance) if seed else {}
        assert not proof(encoded(plain), encoded(changed, **how)), how
        assert not proof(encoded(changed), encoded(plain, **how)), how


def test_one_level_in_one_pixel_is_a_difference(proof):
    changed = PAGE.copy()
    changed.putpixel((399, 299), (255, 255, 254))
    assert not proof(encoded(PAGE), encoded(changed))


def test_nothing_better_is_proven_from_something_poorer(proof):
    assert not proof(encoded(PAGE, "JPEG", 60), encoded(PAGE))
    assert not proof(encoded(PAGE, "JPEG", 60), encoded(PAGE, "JPEG", 95))
    assert not proof(encoded(PAGE), encoded(PAGE, scale=1.25))


def test_a_copy_too_poor_to_show_a_change_is_not_proven(proof):
    for how in ({"scale": 0.4}, {"format": "JPEG", "quality": 30}, {"format": "WEBP", "quality": 20}):
        assert not proof(encoded(PAGE), encoded(PAGE, **how))
    assert could_shrink_to((439, 1004), (263, 602))
    assert not could_shrink_to((400, 300), (400, 280))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_pictures_are_compared_upright(proof, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    original = encoded(PAGE, exif=exif)
    assert proof(original, encoded(PAGE, "JPEG", scale=0.8, exif=exif))
    assert proof(original, encoded(ImageOps.exif_transpose(Image.open(io.BytesIO(original))), "JPEG"))
    assert not proof(original, encoded(PAGE, "JPEG"))


def test_every_page_and_frame_counts(proof):
    second, changed = invoice(2), invoice(2, change="digit")
    plain = encoded(PAGE, "PNG", save_all=True, append_images=[second])
    assert proof(plain, encoded(PAGE, "PNG", save_all=True, append_images=[second], compress_level=6))
    assert not proof(plain, encoded(PAGE, "PNG", save_all=True, append_images=[changed]))
    assert not proof(plain, encoded(PAGE))

    def tiff(*pages, **options):
        data = io.BytesIO()
        pages[0].save(data, "TIFF", save_all=True, append_images=pages[1:], **options)
        return data.getvalue()

    assert proof(tiff(PAGE, second), tiff(PAGE, second, compression="tiff_lzw"))
    assert not proof(tiff(PAGE, second), tiff(PAGE, changed))
    assert not proof(tiff(PAGE, second), tiff(PAGE))


def test_transparency_and_depth_count(proof):
    clear = PAGE.convert("RGBA")
    clear.putpixel((0, 0), (255, 255, 255, 0))
    assert not proof(encoded(PAGE), encoded(clear))
    assert proof(encoded(clear), encoded(clear, compress_level=6))
    deep = np.asarray(PAGE.convert("L"), np.uint16) << 8
    assert not proof(encoded(Image.fromarray(deep)), encoded(Image.fromarray(deep + 1)))


@pytest.mark.parametrize("quality", [55, 70, 80, 95])
def test_a_webp_header_tells_its_quality(quality):
    assert quality in webp.qualities(webp.quantisers(encoded(PAGE, "WEBP", quality)), 50)[:2]
    assert webp.quantisers(encoded(PAGE, "WEBP", lossless=True)) is None


def test_sound_is_proven_by_its_own_samples(tmp_path):
    samples = (noise(1) * 2**15).astype(np.int16)
    changed = samples.copy()
    changed[-1] += 1
    for name, sound in (("a.wav", samples), ("b.flac", samples), ("c.flac", changed)):
        soundfile.write(tmp_path / name, sound, 48000)
    assert prove_file(file(tmp_path / "a.wav"), file(tmp_path / "b.flac")) == Evidence("same samples")
    assert not prove_file(file(tmp_path / "a.wav"), file(tmp_path / "c.flac"))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jp2"])
def test_pictures_in_the_low_byte_of_deep_colour_are_told_apart(proof, suffix):
    def saved(pixels):
        return cv2.imencode(suffix, pixels, [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000])[1].tobytes()

    faint = np.asarray(PAGE.convert("RGB"), np.uint16) >> 2
    assert not proof(saved(faint), saved(faint[::-1]))
    assert proof(encoded(PAGE), saved(np.asarray(PAGE.convert("RGB"))[..., ::-1]))


def test_a_jpeg_s_second_view_counts_and_its_preview_does_not(proof):
    def with_second(frame):
        data = io.BytesIO()
        PAGE.save(data, "MPO", save_all=True, append_images=[frame])
        return data.getvalue()

    assert not proof(with_second(PAGE), with_second(PAGE.rotate(180)))
    assert proof(with_second(PAGE.reduce(2)), with_second(PAGE.reduce(4)))
