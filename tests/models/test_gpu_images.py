"""The GPU's way with JPEGs, with the processor in its place."""

import io
import threading

import numpy as np
import pytest
import torch
import torchvision.io
from PIL import ExifTags, Image

from fixtures.images import boat
from harness.inline import Inline
from tidemill.datatypes import codec
from tidemill.media.images.reader import read_image
from tidemill.models.runtime.devices import Abilities, Device
from tidemill.models.vision.gpu import TorchImageNetwork
from tidemill.models.vision.inputs import Picture, coded
from tidemill.models.vision.resizing import Fitting
from tidemill.pipeline.execution import scratch
from tidemill.steps.builtin.label import LabelImage
from tidemill.workers.model_host import ModelHost

DEVICE = Device("torch-cpu")
FITTING = Fitting(224, 224, Image.Resampling.BICUBIC, 235, rounds_centre=True)


def jpeg(size=(333, 250), mode="RGB", orientation=1, angle=0, **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    boat().rotate(angle).resize(size).convert(mode).save(file := io.BytesIO(), "jpeg", exif=exif, **options)
    return file.getvalue()


def sent(data, fitting=FITTING):
    return codec.decode(codec.encode(coded(data, fitting)), Picture)


def on_cpu(data, folder, fitting=FITTING):
    (folder / "one.jpg").write_bytes(data)
    return fitting(read_image(folder / "one.jpg", shorter=fitting.shorter))


def pixels_seen(fitting=FITTING):
    return TorchImageNetwork(torch.nn.Identity(), fitting, DEVICE)


def spoil_decoder(monkeypatch, spoil):
    decode = torchvision.io.decode_jpeg
    monkeypatch.setattr(torchvision.io, "decode_jpeg", lambda *given: list(map(spoil, decode(*given))))


@pytest.mark.parametrize(
    "fitting",
    [
        FITTING,
        Fitting(256, 192, Image.Resampling.BILINEAR, (256, 192)),
        Fitting(224, 224, Image.Resampling.LANCZOS, 256),
    ],
)
def test_the_device_fits_each_kind_of_plain_jpeg_as_the_cpu_does(fitting, tmp_path, monkeypatch):
    files = [jpeg(orientation=turn) for turn in range(1, 9)]
    files += [jpeg(mode="L"), jpeg((210, 701), subsampling=0), jpeg(subsampling=1, restart_marker_rows=1)]
    pictures, looker = [sent(data, fitting) for data in files], pixels_seen(fitting)
    expected = np.stack([on_cpu(data, tmp_path, fitting) for data in files])
    assert (np.stack([picture.fitted(fitting) for picture in pictures]) == expected).all()
    monkeypatch.delattr(Picture, "fitted")
    assert np.abs(looker(pictures) - expected).mean((1, 2, 3)).max() < 0.2


@pytest.mark.parametrize(
    "data",
    [
        jpeg(progressive=True),
        jpeg(mode="CMYK"),
        jpeg(keep_rgb=True),
        jpeg((100, 80)),
        jpeg((2100, 300)),
        jpeg((1500, 1500)),
        jpeg()[:-200],
        jpeg()[:-900] + b"\xff\xc4" + jpeg()[-900:],
        jpeg()[:100],
        b"",
    ],
    ids=["progressive", "cmyk", "rgb", "small", "long", "large", "cut", "marker", "header", "empty"],
)
def test_any_other_jpeg_takes_the_cpus_way(data):
    assert coded(data, FITTING) is None


def test_metadata_is_no_part_of_the_fingerprint_but_a_turn_is():
    plain = codec.encode(coded(jpeg(), FITTING))
    assert codec.encode(coded(jpeg(comment="boat", icc_profile=b"profile") + b"more", FITTING)) == plain
    assert codec.encode(coded(jpeg(orientation=3), FITTING)) != plain


@pytest.mark.parametrize("spoil", [lambda image: image.flip(0), lambda image: image[:, 1:]])
def test_a_picture_that_the_device_gets_wrong_is_decoded_again(spoil, tmp_path, monkeypatch):
    files, looker = [jpeg(), jpeg((400, 300)), jpeg()], pixels_seen()
    spoil_decoder(monkeypatch, lambda image: spoil(image) if image.shape[1] == 300 else image)
    found = looker([sent(data) for data in files])
    assert (found[1] == on_cpu(files[1], tmp_path)).all()
    assert np.abs(found[::2] - on_cpu(files[0], tmp_path)).mean() < 0.2


def test_a_decoder_that_fails_its_trial_is_not_offered(tmp_path, monkeypatch):
    spoil_decoder(monkeypatch, lambda image: image.flip(0))
    looker = pixels_seen()
    assert DEVICE.abilities.jpeg_cores == 0
    assert (looker([sent(jpeg())])[0] == on_cpu(jpeg(), tmp_path)).all()


def test_batches_grow_with_the_devices_memory():
    assert [Abilities(gib << 30).batch_multiple for gib in (0, 8, 24, 80, 141)] == [4, 4, 10, 32, 32]


def test_jpegs_travel_undecoded_once_the_device_offers_and_any_device_takes_them(tmp_path):
    options = {"steps": ["label"], "models": {"label": "timm/resnet18.a1_in1k"}, "force": True}
    paths = [tmp_path / "boat.jpg", tmp_path / "cut.jpg"]
    for path, data in zip(paths, (jpeg(), jpeg()[:-200]), strict=True):
        path.write_bytes(data)
    inline = Inline(tmp_path / "home", ModelHost(DEVICE))
    expected = inline.ingest(*paths, **options)["boat.jpg"].labels[0]
    for device in (DEVICE, Device()):
        job = inline.mill.ingest(*paths, **options)
        inline.run(held=lambda batch: batch.stage == "infer")
        waiting = [
            one for batch in inline.batches() for one in scratch.read(inline.store.storage, batch.id, "infer")
        ]
        assert [bool(codec.decode(one.prepared, Picture).jpeg) for one in waiting if not one.has_ended] == [
            True
        ]
        other = Inline(tmp_path / "home", ModelHost(device))
        other.run()
        other.close()
        whole, cut = job.results()
        assert whole.labels[0].name == expected.name
        assert whole.labels[0].score == pytest.approx(expected.score, rel=0.2)
        assert cut.error.code == "truncated"
    inline.close()


def test_the_next_batch_is_read_once_and_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(LabelImage, "batch_work", 1)
    readers, read = [], scratch.read

    def noting(storage, batch_id, reader):
        if reader == "infer":
            readers.append(threading.current_thread().name.startswith("read-ahead"))
        return read(storage, batch_id, reader)

    monkeypatch.setattr(scratch, "read", noting)
    for angle in (0, 90):
        (tmp_path / f"{angle}.jpg").write_bytes(jpeg(angle=angle))
    inline = Inline(tmp_path / "home", ModelHost(DEVICE))
    rows = inline.ingest(*tmp_path.glob("*.jpg"), steps=["label"], models={"label": "timm/resnet18.a1_in1k"})
    inline.close()
    assert rows["0.jpg"].labels != rows["90.jpg"].labels
    assert sorted(readers) == [False, True]
