import io
import struct

import pytest
from PIL import Image

from tidemill.datatypes.media_info import WHOLE
from tidemill.datatypes.results import File
from tidemill.errors import SkippedInput
from tidemill.media.pixels import pixels
from tidemill.media.sniff import sniff
from tidemill.reuse.whole_files import prove_file

# A directory with one entry, which says that the camera stood on its side.
TURNED = struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
# Sensor data, as a lossless JPEG of 6000 by 4000.
SENSOR = b"\xff\xd8\xff\xc3" + struct.pack(">HBHH", 11, 14, 4000, 6000) + bytes(500)


def jpeg(size, colour):
    Image.new("RGB", size, colour).save(data := io.BytesIO(), "JPEG")
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "head"),
    [("a.NEF", b"II*\0"), ("a", b"IIRO"), ("a", b"\0\0\0\x18ftypcrx " + bytes(12) + b"CMT1II*\0")],
)
def test_a_raw_file_shows_its_largest_preview_upright(tmp_path, name, head):
    path = tmp_path / name
    path.write_bytes(head + TURNED + jpeg((160, 120), "blue") + SENSOR + jpeg((900, 600), "red") + SENSOR)
    shape = sniff(path, name)
    image = pixels(path, shape, WHOLE)
    assert (shape.kind, image.size) == ("image", (600, 900))
    assert image.getpixel((9, 9)) == pytest.approx((255, 0, 0), abs=3)
    assert prove_file(File(path, shape), File(path, shape)) is None


def test_a_thumbnail_does_not_pass_for_the_picture(tmp_path):
    (tmp_path / "a.dng").write_bytes(b"II*\0" + TURNED + jpeg((160, 120), "blue") + SENSOR)
    with pytest.raises(SkippedInput, match="Export it as JPEG"):
        sniff(tmp_path / "a.dng", "a.dng")
