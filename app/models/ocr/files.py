"""Names the pair of PP-OCR networks that a job uses, and finds their files."""

from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from tidemill.datatypes.model_ref import ModelRef
from tidemill.errors import SetupError, UsageError
from tidemill.models.hub import fetch, pin
from tidemill.models.layout import files as layout

BUNDLED = "PP-OCRv6-small"


class ModelFiles(NamedTuple):
    detector: Path
    recogniser: Path
    # One character a line, for a recogniser that does not carry its own.
    alphabet: Path | None
    layout: Path = layout.BUNDLED_FILE


def pin_networks(name: str) -> ModelRef:
    """The revision is the hash of the folder, so a release of `rapidocr` with other weights is noticed."""
    if name == BUNDLED:
        return ModelRef(BUNDLED, pin(str(_bundled_folder())).revision)
    if not Path(name).expanduser().is_dir():
        raise UsageError(f"The ocr model {name} is not a folder. Name {BUNDLED} or a folder of PP-OCR files.")
    model = pin(name)
    _files_in(Path(model.name))
    return model


def find_networks(model: ModelRef) -> ModelFiles:
    if model.name != BUNDLED:
        return _files_in(fetch(model))
    if pin_networks(BUNDLED) != model:
        raise SetupError(
            "The OCR models in the rapidocr package differ from those that the job was submitted with. "
            "Install the same release on every machine, or run ingest again."
        )
    return _bundled_files()


def _bundled_folder() -> Path:
    # Found through the package's metadata, since importing it takes most of a second.
    return Path(str(distribution("rapidocr").locate_file("rapidocr/models")))


def _bundled_files() -> ModelFiles:
    folder = _bundled_folder()
    return ModelFiles(folder / "PP-OCRv6_det_small.onnx", folder / "PP-OCRv6_rec_small.onnx", None)


def _files_in(folder: Path) -> ModelFiles:
    found = [sorted(folder.glob(one)) for one in ("*det*.onnx", "*rec*.onnx", "*dict*.txt", layout.PATTERN)]
    found[0] = [path for path in found[0] if path not in found[3]]
    if not (found[1] or found[3]) or any(len(paths) > 1 for paths in found):
        raise UsageError(
            f"The folder {folder} is no OCR model. It needs one *rec*.onnx or {layout.PATTERN} file, "
            "and may hold one *det*.onnx and one *dict*.txt."
        )
    return ModelFiles._make(
        paths[0] if paths else own for paths, own in zip(found, _bundled_files(), strict=True)
    )
