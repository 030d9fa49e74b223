"""llama.cpp's own server, on a copy of a small embedding model in its format."""

from harness.llama_server import described, gguf_writer, serving
from tidemill.models.hub import fetch, pin

MINI = "sentence-transformers/all-MiniLM-L6-v2"


def llama_embedder(program, folder, **options):
    """A context that yields its address."""
    _write_gguf(fetch(pin(MINI)), folder / "mini.gguf")
    return serving(program, folder, {"model": folder / "mini.gguf"} | options, "--embeddings")


def _write_gguf(source, path):
    import gguf
    from safetensors.numpy import load_file

    config, tokenizer = described(source, "config", "tokenizer")
    with gguf_writer(path, "bert", config, tokenizer, _spelled) as (out, names):
        out.add_layer_norm_eps(config["layer_norm_eps"])
        out.add_causal_attention(False)
        out.add_pooling_type(gguf.PoolingType.MEAN)
        out.add_tokenizer_model("bert")
        out.add_token_type_count(config["type_vocab_size"])
        for name, weights in load_file(source / "model.safetensors").items():
            if not name.startswith(("pooler.", "embeddings.position_ids")):
                out.add_tensor(names.get_name(name, (".weight", ".bias")), weights)


def _spelled(token):
    """llama.cpp marks the pieces that begin a word, where BERT marks those that do not."""
    return token[2:] if token.startswith("##") else f"\u2581{token}"
