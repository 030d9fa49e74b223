"""The work that Daft and Ray Data are both given: the same models, run as their makers' docs run them.

`python plain_models.py` downloads them.
"""

import os
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

# A model to take in place of the usual one.
FOLDER = os.environ.get("RIVAL_MODEL")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPE = torch.float16 if DEVICE == "cuda" else torch.float32
BATCH_SIZE = 256 if DEVICE == "cuda" else 32
# About 200 tokens of English, so that nearly every chunk fits MiniLM's 256.
CHUNK_CHARACTERS = 900


def files_in(folder: Path) -> list[str]:
    return sorted(str(path.absolute()) for path in folder.iterdir())


def pdf_text(path: str) -> str:
    import pymupdf

    with pymupdf.open(path) as document:
        return "\n\n".join(page.get_text() for page in document)


class TextEmbedder:
    def __init__(self) -> None:
        from sentence_transformers import SentenceTransformer

        self.model = SentenceTransformer(
            FOLDER or "sentence-transformers/all-MiniLM-L6-v2", device=DEVICE
        ).to(DTYPE)

    def __call__(self, texts: list[str]) -> list[list[list[float]]]:
        """For each text, its chunks' vectors."""
        starts = [range(0, len(text), CHUNK_CHARACTERS) for text in texts]
        chunks = [
            text[at : at + CHUNK_CHARACTERS] for text, own in zip(texts, starts, strict=True) for at in own
        ]
        vectors = iter(self.model.encode(chunks, batch_size=BATCH_SIZE).tolist())
        return [[next(vectors) for _ in own] for own in starts]


class Classifier:
    name = f"local-dir:{FOLDER}" if FOLDER else "hf-hub:timm/resnet18.a1_in1k"

    def __init__(self) -> None:
        import timm

        self.model = timm.create_model(self.name, pretrained=True).eval().to(DEVICE, DTYPE)
        self.classes = timm.data.ImageNetInfo()

    @staticmethod
    def pixels(path: str) -> np.ndarray:
        from torchvision import transforms

        steps = [
            transforms.Resize(235, transforms.InterpolationMode.BICUBIC),
            transforms.CenterCrop(224),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
        return transforms.Compose(steps)(_upright(path)).numpy()

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray) -> list[str]:
        best = self.model(torch.tensor(pixels, device=DEVICE, dtype=DTYPE)).argmax(1)
        return [self.classes.index_to_description(index) for index in best.tolist()]


class ImageEmbedder:
    def __init__(self) -> None:
        from transformers import SiglipVisionModel

        self.model = SiglipVisionModel.from_pretrained(FOLDER or "google/siglip-base-patch16-224").to(
            DEVICE, DTYPE
        )

    @staticmethod
    def pixels(path: str) -> np.ndarray:
        resized = _upright(path).resize((224, 224), Image.Resampling.BICUBIC)
        return np.ascontiguousarray(np.asarray(resized, np.float32).transpose(2, 0, 1) / 127.5 - 1)

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray) -> list[list[float]]:
        pooled = self.model(torch.tensor(pixels, device=DEVICE, dtype=DTYPE)).pooler_output
        return torch.nn.functional.normalize(pooled.float()).tolist()


def _upright(path: str) -> Image.Image:
    with Image.open(path) as image:
        return ImageOps.exif_transpose(image).convert("RGB")


if __name__ == "__main__":
    # Run once with the network, so that the rivals can then run without it.
    for model in (TextEmbedder, Classifier, ImageEmbedder):
        model()
