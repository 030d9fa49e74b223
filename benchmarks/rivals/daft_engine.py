"""Daft over a folder: a row-wise function decodes, and a class holds the model and takes batches."""

import json
import os
from collections.abc import Callable
from pathlib import Path

os.environ["DO_NOT_TRACK"] = "1"

import daft
import numpy as np
from daft import DataType
from plain_models import BATCH_SIZE, DEVICE, files_in

VECTOR = DataType.list(DataType.float32())
PIXELS = DataType.tensor(DataType.float32(), (3, 224, 224))


def run(
    folder: str,
    out: str,
    decode: Callable,
    model: type,
    field: str,
    gives: DataType,
    takes: DataType = PIXELS,
) -> None:
    """Writes a row for each file, with the model's output under `field`, and its text if it has any."""
    reads_text = gives == DataType.list(VECTOR)

    @daft.func(return_dtype=DataType.string() if reads_text else takes)
    def decoded(path: str):
        return decode(path)

    @daft.cls(gpus=int(DEVICE == "cuda"))
    class Model:
        def __init__(self) -> None:
            self.model = model()
            # A file whose time marks the end of its start.
            if stamp := os.environ.get("RIVAL_LOADED"):
                Path(stamp).touch()

        @daft.method.batch(return_dtype=gives, batch_size=BATCH_SIZE)
        def infer(self, inputs: daft.Series):
            return self.model(inputs.to_pylist() if reads_text else np.stack(inputs.to_pylist()))

    column = "text" if reads_text else "pixels"
    frame = daft.from_pydict({"file": files_in(Path(folder))}).into_batches(BATCH_SIZE)
    frame = frame.with_column(column, decoded(daft.col("file")))
    frame = frame.with_column(field, Model().infer(daft.col(column))).exclude("pixels")
    with Path(out).open("w", encoding="utf-8") as rows:
        for row in frame.iter_rows():
            rows.write(json.dumps(row | {"file": Path(row["file"]).name}) + "\n")
