"""The real architectures with random weights, for a machine that has neither the weights nor a network."""

import string
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from benchmarks.gpu_inputs import WORDS

_WHISPER_WORDS = 50_257
_SPOKEN_TOKENS = 38


def resnet(folder: Path) -> None:
    import timm

    timm.models._hub.save_for_hf(timm.create_model("resnet18.a1_in1k"), folder, safe_serialization=True)


def siglip(folder: Path) -> None:
    """The image tower, which is all that `embed-image` runs."""
    transformers.SiglipVisionModel(transformers.SiglipVisionConfig()).save_pretrained(folder)
    transformers.SiglipImageProcessor().save_pretrained(folder)


def minilm(folder: Path) -> None:
    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    transformers.BertModel(config).save_pretrained(folder)
    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase + "."]
    names = list(dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *WORDS]))
    tokenizer = Tokenizer(models.WordPiece({name: at for at, name in enumerate(names)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="[PAD]", model_max_length=256
    ).save_pretrained(folder)


def whisper(folder: Path) -> None:
    """A random decoder would never stop, so its positions are set to spell one phrase of 40 tokens."""
    from transformers.models.whisper.tokenization_whisper import LANGUAGES

    marks = ["endoftext", "startoftranscript", *list(LANGUAGES)[:99], "translate", "transcribe"]
    marks += [
        "startoflm",
        "startofprev",
        "nospeech",
        "notimestamps",
        *(f"{at / 50:.2f}" for at in range(1501)),
    ]
    names = [*dict.fromkeys(WORDS)]
    names += [f"w{at}" for at in range(_WHISPER_WORDS - len(names))] + [f"<|{mark}|>" for mark in marks]
    ids = {name: at for at, name in enumerate(names)}
    tokenizer = Tokenizer(models.WordLevel(ids, unk_token="<|endoftext|>"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    sizes = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
    both = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.WhisperConfig(
        d_model=512,
        decoder_start_token_id=ids["<|startoftranscript|>"],
        eos_token_id=ids["<|endoftext|>"],
        **both,
    )
    model = transformers.WhisperForConditionalGeneration(config)
    script = [ids["<|en|>"], ids["<|transcribe|>"], ids["<|0.00|>"], *range(_SPOKEN_TOKENS), ids["<|30.00|>"]]
    script += [ids["<|endoftext|>"]]
    decoder = model.model.decoder
    with torch.no_grad():
        decoder.embed_positions.weight[: len(script)] = 100 * decoder.embed_tokens.weight[script]
        decoder.layer_norm.weight *= 1.5
    model.save_pretrained(folder)
