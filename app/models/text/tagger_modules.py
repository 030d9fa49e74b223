"""Token-classification models in torch. Only a conversion or a GPU worker imports this."""

from pathlib import Path
from typing import Any

import msgspec
import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

from tidemill.models.runtime.openvino import openvino
from tidemill.models.runtime.torch_networks import exported
from tidemill.models.text.tagger_facts import FACTS_FILE, NETWORK_FILE, TOKENIZER_FILE, TagFacts


class TaggingModule(torch.nn.Module):  # type: ignore[misc]
    """Token ids to a score for each token and tag."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.model = AutoModelForTokenClassification.from_pretrained(folder, local_files_only=True).float()

    def forward(self, ids: Any, mask: Any) -> Any:
        return self.model(input_ids=ids, attention_mask=mask).logits


def convert(source: Path, target: Path) -> None:
    module = TaggingModule(source).eval()
    config, tokenizer = module.model.config, AutoTokenizer.from_pretrained(source, local_files_only=True)
    tokenizer.backend_tokenizer.save(str(target / TOKENIZER_FILE))
    facts = TagFacts(
        tags=[config.id2label[at] for at in range(config.num_labels)],
        max_tokens=min(tokenizer.model_max_length, config.max_position_embeddings - 2),
        padding=tokenizer.pad_token_id or 0,
    )
    (target / FACTS_FILE).write_bytes(msgspec.json.encode(facts))
    ids = torch.arange(5, 41).reshape(3, 12)
    mask = torch.ones_like(ids)
    mask[0, -4:] = 0
    openvino().save_model(exported(module, ids, mask, free_axes=2), target / NETWORK_FILE)
