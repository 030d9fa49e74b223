"""llama.cpp's own server, on a copy of a small embedding model in its format."""

import json

from harness.llama_server import serving
from tidemill.models.hub import fetch, pin

MINI = "sentence-transformers/all-MiniLM-L6-v2"


def llama_embedder(program, folder, **options):
    """A context that yields its address."""
    _write_gguf(fetch(pin(MINI)), folder / "mini.gguf")
    return serving(program, folder, {"model": folder / "mini.gguf"} | options, "--embeddings")


def _write_gguf(source, path):
    import gguf
    from safetensors.numpy import load_file

    config, tokenizer = (
        json.loads((source / f"{name}.json").read_bytes()) for name in ("config", "tokenizer")
    )
    out = gguf.GGUFWriter(path, "bert")
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_layer_norm_eps(config["layer_norm_eps"])
    out.add_causal_attention(False)
    out.add_pooling_type(gguf.PoolingType.MEAN)

    vocabulary, special = tokenizer["model"]["vocab"], {one["content"] for one in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    out.add_tokenizer_model("bert")
    # llama.cpp marks the pieces that begin a word, where BERT marks those that do not.
    out.add_token_list(
        [one if one in special else one[2:] if one.startswith("##") else f"\u2581{one}" for one in tokens]
    )
    out.add_token_types(
        [gguf.TokenType.CONTROL if one in special else gguf.TokenType.NORMAL for one in tokens]
    )
    out.add_token_type_count(config["type_vocab_size"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, weights in load_file(source / "model.safetensors").items():
        if not name.startswith(("pooler.", "embeddings.position_ids")):
            out.add_tensor(names.get_name(name, (".weight", ".bias")), weights)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
