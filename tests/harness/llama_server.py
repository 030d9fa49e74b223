"""llama.cpp's own server, on a copy of a small model in its format."""

import json
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

from harness.servers import free_ports, until
from tidemill.models.hub import fetch, pin

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextmanager
def llama_server(program, folder, key, context):
    """Yields its address."""
    _write_gguf(fetch(pin(SMALL)), folder / "small.gguf")
    options = {"model": folder / "small.gguf", "api-key": key, "ctx-size": 2 * context, "parallel": 2}
    with serving(program, folder, options) as url:
        yield url


@contextmanager
def serving(program, folder, options, *flags):
    [port] = free_ports(1)
    options = {"host": "127.0.0.1", "port": port, "threads": 1} | options
    arguments = [str(part) for name, value in options.items() for part in (f"--{name}", value)]
    with (folder / "llama.log").open("wb") as log:
        process = subprocess.Popen([program, *arguments, *flags, "--offline"], stdout=log, stderr=log)

    def is_ready():
        assert process.poll() is None, (folder / "llama.log").read_text()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health"):
            return True
        return False

    try:
        until(is_ready)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def described(source, *names):
    return [json.loads((source / f"{name}.json").read_bytes()) for name in names]


@contextmanager
def gguf_writer(path, architecture, config, tokenizer, spelled=str):
    """Yields a writer that has the model's sizes and tokens, and llama.cpp's names for its tensors."""
    import gguf

    out = gguf.GGUFWriter(path, architecture)
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    vocabulary, special = tokenizer["model"]["vocab"], {one["content"] for one in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    out.add_token_list([one if one in special else spelled(one) for one in tokens])
    out.add_token_types(
        [gguf.TokenType.CONTROL if one in special else gguf.TokenType.NORMAL for one in tokens]
    )
    yield out, gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], config["num_hidden_layers"])
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def _write_gguf(source, path):
    from safetensors.torch import load_file

    config, tokenizer, settings = described(source, "config", "tokenizer", "tokenizer_config")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with gguf_writer(path, "llama", config, tokenizer) as (out, names):
        out.add_head_count_kv(heads["k_proj"])
        out.add_rope_freq_base(config["rope_theta"])
        out.add_layer_norm_rms_eps(config["rms_norm_eps"])
        out.add_tokenizer_model("gpt2")
        out.add_tokenizer_pre("smollm")
        out.add_token_merges(
            [one if isinstance(one, str) else " ".join(one) for one in tokenizer["model"]["merges"]]
        )
        out.add_bos_token_id(config["bos_token_id"])
        out.add_eos_token_id(config["eos_token_id"])
        out.add_add_bos_token(False)
        out.add_chat_template(settings["chat_template"])
        for name, weights in load_file(source / "model.safetensors").items():
            if count := heads.get(name.split(".")[-2]):
                # llama.cpp rotates neighbouring pairs, where transformers pairs a head's two halves.
                weights = weights.view(count, 2, -1, weights.shape[1]).transpose(1, 2).reshape(weights.shape)
            out.add_tensor(
                names.get_name(name, (".weight",)),
                (weights.half() if weights.ndim > 1 else weights.float()).numpy(),
            )
