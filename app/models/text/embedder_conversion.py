"""Converts a sentence-transformers model for the CPU."""

import gc
from pathlib import Path

import msgspec
import torch

from tidemill.models.runtime.openvino import openvino
from tidemill.models.runtime.tokens import save_tokenizer
from tidemill.models.runtime.torch_networks import exported
from tidemill.models.text.embedder import FLOAT_FILE, TextFacts
from tidemill.models.text.embedder_modules import SentenceModule
from tidemill.models.text.quantisation import add_integer_copy
from tidemill.models.text.unrelated_texts import PASSAGES, QUERIES


def convert(source: Path, target: Path) -> None:
    tokenizer, vocabulary = _export(source, target)
    # The torch model goes first, to keep the peak of memory down.
    gc.collect()
    save_tokenizer(tokenizer, target / "tokenizer")
    add_integer_copy(target, vocabulary)


def _export(source: Path, target: Path) -> tuple[str, int]:
    """Returns the tokenizer's definition and the size of its vocabulary."""
    module = SentenceModule(source).eval()
    model = module.model
    prompts = {name: prompt for name, prompt in model.prompts.items() if prompt}
    if prompts and not all(getattr(layer, "include_prompt", True) for layer in model):
        raise ValueError("it leaves its prompts out of pooling, which is not supported")
    usual = prompts.get(model.default_prompt_name, "")
    query = prompts.get("query", usual)
    document = next((prompts[name] for name in ("document", "passage", "corpus") if name in prompts), usual)
    unrelated = torch.cosine_similarity(
        model.encode(QUERIES, prompt=query, convert_to_tensor=True)[:, None],
        model.encode(PASSAGES, prompt=document, convert_to_tensor=True)[None],
        dim=-1,
    )
    facts = TextFacts(
        max_tokens=model.max_seq_length,
        padding=model.tokenizer.pad_token_id or 0,
        query_prefix=query,
        document_prefix=document,
        unrelated_cosine=float(unrelated.mean()),
    )
    (target / "facts.json").write_bytes(msgspec.json.encode(facts))
    ids = torch.arange(5, 41).reshape(3, 12)
    mask = torch.ones_like(ids)
    mask[0, -4:] = 0
    openvino().save_model(exported(module, ids, mask, free_axes=2), target / FLOAT_FILE)
    return model.tokenizer.backend_tokenizer.to_str(), model.tokenizer.vocab_size
