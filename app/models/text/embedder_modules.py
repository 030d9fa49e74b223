"""Sentence-transformers models in torch. Only a conversion or a GPU worker imports this."""

from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformer


class SentenceModule(torch.nn.Module):  # type: ignore[misc]
    """Token ids to vectors, through the model's own pooling and dense layers."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.model = SentenceTransformer(str(folder), device="cpu", local_files_only=True).float()

    def forward(self, ids: Any, mask: Any) -> Any:
        return self.model({"input_ids": ids, "attention_mask": mask})["sentence_embedding"]
