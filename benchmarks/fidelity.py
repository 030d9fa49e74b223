"""What Tidemill's shortcuts cost, against the same models at fp32: `python -m benchmarks.fidelity CORPUS`.

The photos have no true labels, so both are scored against those of a much stronger model.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from transformers import pipeline

from benchmarks.compare import run_tidemill
from benchmarks.measure import TIDEMILL, measure
from benchmarks.rivals.plain_models import Classifier
from benchmarks.works import WORKS

_LABELLER = "google/vit-base-patch16-224"


def chunk_vectors(corpus: Path) -> None:
    work = WORKS["pdfs"]
    with tempfile.TemporaryDirectory() as home:
        measure([*TIDEMILL, "ingest", corpus / "pdfs/files", *work.arguments], {"TIDEMILL_HOME": home})
        exported = measure([*TIDEMILL, "export", "--chunks", "--vectors"], {"TIDEMILL_HOME": home}).output
    chunks = [json.loads(line) for line in exported.splitlines()]
    plain = SentenceTransformer(work.models["embed-text"], device="cpu")
    exact = plain.encode([chunk["text"] for chunk in chunks], normalize_embeddings=True)
    cosines = (exact * np.array([chunk["vector"] for chunk in chunks])).sum(1)
    print(f"{len(chunks)} chunks: cosine to fp32 {cosines.mean():.4f}, least {cosines.min():.4f}")


def labels(corpus: Path) -> None:
    files = corpus / "photos/files"
    paths = sorted(map(str, files.iterdir()))
    _, rows = run_tidemill(files, WORKS["labels"], timed=False)
    with torch.inference_mode():
        labelled = [best["label"] for (best,) in pipeline("image-classification", _LABELLER)(paths, top_k=1)]
    given = {
        "Tidemill": [rows[Path(path).name]["labels"][0]["name"] for path in paths],
        "fp32": Classifier()(np.stack([Classifier.pixels(path) for path in paths])),
    }
    for who, names in given.items():
        right = [
            ours.partition(",")[0] == theirs.partition(",")[0]
            for ours, theirs in zip(names, labelled, strict=True)
        ]
        print(f"{who}: top-1 {mean(right):.3f} on {len(right)} photos, model-labelled by {_LABELLER}")


if __name__ == "__main__":
    chunk_vectors(Path(sys.argv[1]))
    labels(Path(sys.argv[1]))
