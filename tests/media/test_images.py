import io
import random
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from fixtures.documents import text_pdf
from fixtures.images import SUFFIXES, boat, ink_on_nothing, noise, quarters, receipt, saved, slideshow
from tidemill.errors import InputError
from tidemill.media.images import reader as images
from tidemill.media.images import tiff
from tidemill.media.images.reader import read_image
from tidemill.media.sniff import sniff
from tidemill.testing import run_steps

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def distance(one, other):
    assert one.size == other.size
    return np.abs(np.asarray(one, float) - np.asarray(other.convert("RGB"), float)).mean()


def read_all(path):
    return [read_image(path, page) for page in range(1, sniff(path, path.name).pages + 1)]


def code_of(path):
    with pytest.raises(InputError) as caught:
        read_all(path)
    return caught.value.problem.code


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_format_is_read_whatever_its_name(tmp_path, suffix):
    path = saved(quarters(), tmp_path / f"a.{suffix}").rename(tmp_path / "a.pdf")
    assert sniff(path, path.name).kind == "image"
    [image] = read_all(path)
    assert distance(image, quarters()) < 8


def test_text_that_opens_like_a_bitmap_is_no_image(tmp_path):
    path = tmp_path / "cars.txt"
    path.write_text("BMW and other makes sold well this spring.")
    assert sniff(path, path.name).kind == "document"


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(tmp_path, suffix, orientation):
    stored = quarters()
    exif = stored.getexif()
    exif[ExifTags.Base.Orientation] = orientation
    upright = ImageOps.exif_transpose(stored)
    path = saved(quarters(), tmp_path / f"a.{suffix}", exif=_exif(orientation))
    assert distance(read_image(path), upright) < 8


def _exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_damaged_metadata_does_not_fail_the_picture(tmp_path, suffix):
    path = saved(quarters(), tmp_path / f"a.{suffix}", exif=b"Exif\0\0nonsense, not tags")
    assert distance(read_image(path), quarters()) < 8


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("CMYK", "jpg"), ("CMYK", "tif"), ("P", "png"), ("P", "bmp"), ("L", "jpg"), ("LA", "png"), ("1", "tif")],
)
def test_colour_modes(tmp_path, mode, suffix):
    stored = quarters().convert(mode)
    assert distance(read_image(saved(stored, tmp_path / f"a.{suffix}")), stored) < 8


@pytest.mark.parametrize(
    ("white", "dtype", "suffix"),
    [
        (65535, "<u2", "png"),
        (65535, ">u2", "tif"),
        (4095, "<u2", "tif"),
        (10**6, "i4", "tif"),
        (1, "f4", "tif"),
    ],
)
def test_deep_grey_keeps_its_shades(tmp_path, white, dtype, suffix):
    ramp = Image.linear_gradient("L")
    deep = Image.fromarray((np.asarray(ramp) / 255 * white).astype(dtype))
    assert distance(read_image(saved(deep, tmp_path / f"a.{suffix}")), ramp) < 1


@pytest.mark.parametrize("suffix", ["png", "webp", "gif", "tif"])
@pytest.mark.parametrize("inks", [("black",), ("white",), ("yellow",), ("black", "white")])
def test_text_on_a_transparent_ground_stays_legible(tmp_path, suffix, inks):
    grey = np.asarray(read_image(saved(ink_on_nothing(*inks), tmp_path / f"a.{suffix}")).convert("L"))
    for line in np.split(grey, len(inks)):
        assert np.ptp(line) > 100


def test_a_cut_out_lies_on_white(tmp_path):
    assert read_image(saved(ink_on_nothing("navy"), tmp_path / "a.png")).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}, {"big_tiff": True}])
def test_every_page_of_a_tiff_is_read(tmp_path, options):
    pages = [quarters(), noise((50, 70)), quarters((40, 40)).convert("L")]
    path = saved(pages[0], tmp_path / "a.tif", save_all=True, append_images=pages[1:], **options)
    assert [distance(read, page) for read, page in zip(read_all(path), pages, strict=True)] == [0, 0, 0]


def test_a_preview_in_a_tiff_is_no_page(tmp_path):
    path = tmp_path / "a.tif"
    with TiffImagePlugin.AppendingTiffWriter(path, new=True) as file:
        for size, subfile in (((12, 8), 1), ((96, 64), 0), ((24, 16), 1), ((64, 96), 2)):
            quarters(size).save(file, "TIFF", tiffinfo={ExifTags.Base.NewSubfileType: subfile})
            file.newFrame()
    assert [page.size for page in read_all(path)] == [(96, 64), (64, 96)]


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_fax_is_stretched_to_square_pixels(tmp_path, orientation):
    options = {"compression": "group3", "dpi": (204, 98), "exif": _exif(orientation)}
    assert read_image(saved(receipt((408, 196)).convert("1"), tmp_path / "a.tif", **options)).size == (
        408,
        408,
    )


def test_a_cut_tiff_keeps_the_pages_before_the_cut(tmp_path):
    path = saved(
        noise(), tmp_path / "a.tif", save_all=True, append_images=[noise()] * 3, compression="tiff_lzw"
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 5 // 8])
    assert sniff(path, path.name).pages == 3
    assert distance(read_image(path, 2), noise()) == 0
    assert code_of(path) == "truncated"


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "avif"])
@pytest.mark.parametrize(("milliseconds", "shown"), [(40, [0, 2, 4]), (1000, [0, 1, 2, 3, 4])])
def test_an_animation_is_three_of_its_frames_or_all_of_its_slides(tmp_path, suffix, milliseconds, shown):
    first, *rest = (Image.new("RGB", (64, 64), (50 * at,) * 3) for at in range(5))
    first.save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=rest, duration=milliseconds)
    assert [round(frame.getpixel((9, 9))[0] / 50) for frame in read_all(path)] == shown


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_large_picture_is_reduced_but_never_below_what_is_asked(tmp_path, suffix):
    path = saved(quarters((1500, 1000)), tmp_path / f"a.{suffix}")
    assert read_image(path).size == (1500, 1000)
    assert 100 <= min(read_image(path, shorter=100).size) < 500


def test_a_jpeg_past_the_common_limit_is_read_at_half_size(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 100_000)
    assert read_image(saved(quarters((601, 401)), tmp_path / "a.jpg"), shorter=1000).size == (301, 201)


@pytest.mark.parametrize("side", [12_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    path = saved(quarters(), tmp_path / "a.png")
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(InputError, match="120 megapixels") as caught:
        sniff(path, path.name)
    assert caught.value.problem.code == "too_large"


def test_too_many_pages_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tiff, "MAX_PAGES", 2)
    path = saved(quarters(), tmp_path / "a.tif", save_all=True, append_images=[quarters()] * 2)
    assert code_of(path) == "too_large"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_truncated_file_says_so(tmp_path, suffix):
    path = saved(noise(), tmp_path / f"a.{suffix}")
    whole = path.read_bytes()
    for length in [50, *random.Random(suffix).sample(range(50, len(whole) - 50), 12)]:
        path.write_bytes(whole[:length])
        assert code_of(path) == "truncated", length


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_damage_ends_in_a_picture_or_an_input_error(tmp_path, suffix):
    path = saved(noise(), tmp_path / f"a.{suffix}")
    whole, chance = path.read_bytes(), random.Random(suffix)
    for _ in range(40):
        damaged = bytearray(whole)
        for _ in range(4):
            damaged[chance.randrange(12, chance.choice([300, len(whole)]))] = chance.randrange(256)
        path.write_bytes(damaged)
        try:
            shape = sniff(path, path.name)
            assert shape.kind != "image" or read_image(path, shorter=64).mode == "RGB"
        except InputError as error:
            assert error.problem.code in ("corrupt", "truncated", "too_large")


def test_thumbnails_of_a_picture_a_pdf_and_a_video(tmp_path):
    slideshow(tmp_path / "c.mp4", [boat()])
    paths = [
        saved(boat(), tmp_path / "a.jpg", exif=_exif(6)),
        text_pdf(tmp_path / "b.pdf", ["One", "Two"]),
        tmp_path / "c.mp4",
        saved(noise((3000, 2)), tmp_path / "d.png"),
    ]
    trials = run_steps(paths, ["thumbnail"], params={"thumbnail.size": 100})
    made = [Image.open(io.BytesIO(t.outputs["thumbnail"][0].output.artifact.data)) for t in trials]
    assert [image.size for image in made] == [(75, 100), (71, 100), (100, 75), (100, 1)]
    assert not made[0].getexif()


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_colour_in_the_low_end_of_sixteen_bits_is_not_black(tmp_path, suffix, bits):
    import cv2

    values = np.zeros((20, 30, 3), np.uint16)
    values[:, 15:, 2] = (1 << bits) - 1
    cv2.imwrite(str(tmp_path / f"deep.{suffix}"), values)
    image = read_image(tmp_path / f"deep.{suffix}")
    assert (image.getpixel((0, 0)), image.getpixel((29, 0))) == ((0, 0, 0), (255, 0, 0))


def test_white_stays_white_in_a_jpeg_2000_of_16_bits(tmp_path):
    import cv2

    values = np.full((64, 64, 3), 65535, np.uint16)
    values[:32, :, :2] = 0
    cv2.imwrite(str(tmp_path / "deep.jp2"), values, (cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000))
    image = read_image(tmp_path / "deep.jp2")
    assert (image.getpixel((5, 5)), image.getpixel((5, 60))) == ((255, 0, 0), (255, 255, 255))


def test_a_scanners_portable_map_is_a_picture_and_no_text(tmp_path):
    path = tmp_path / "scan.pnm"
    path.write_bytes(b"P5\n# SANE data follows\n30 20\n255\n" + b"\xf0" * 600)
    [image] = read_all(path)
    assert distance(image, Image.new("L", (30, 20), 240)) == 0
    path.write_bytes(path.read_bytes()[:300])
    assert code_of(path) == "truncated"


def test_uncompressed_planes_of_16_bits_are_refused_and_not_read_as_noise(tmp_path):
    # Width, height, bits, colour, the planes' offsets, channels, rows, the planes' lengths, planar.
    tags = {256: 2, 257: 2, 258: (16,) * 3, 262: 2, 273: (0, 8, 16), 277: 3, 278: 2, 279: (8,) * 3, 284: 2}
    directory = TiffImagePlugin.ImageFileDirectory_v2()
    directory.update(tags)
    with (tmp_path / "planes.tif").open("wb") as file:
        directory.save(file)
        file.write(bytes(range(64)))
    assert code_of(tmp_path / "planes.tif") == "corrupt"
