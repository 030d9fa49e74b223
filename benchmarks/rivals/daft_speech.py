"""Daft with whisper-base in transformers, on mono 16-bit WAV: `python daft_speech.py FOLDER OUT.jsonl`."""

import sys
import wave

import numpy as np
import torch
from daft_engine import DataType, run
from plain_models import DEVICE, DTYPE, FOLDER
from transformers import AutoTokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration


def features(path: str) -> np.ndarray:
    with wave.open(path) as file:
        samples, rate = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 2**15, file.getframerate()
    return WhisperFeatureExtractor()(samples, sampling_rate=rate).input_features[0]


class Transcriber:
    def __init__(self) -> None:
        name = FOLDER or "openai/whisper-base"
        self.model = WhisperForConditionalGeneration.from_pretrained(name).to(DEVICE, DTYPE)
        self.tokenizer = AutoTokenizer.from_pretrained(name)

    def __call__(self, mels: np.ndarray) -> list[str]:
        tokens = self.model.generate(torch.tensor(mels, device=DEVICE, dtype=DTYPE), max_new_tokens=224)
        return self.tokenizer.batch_decode(tokens, skip_special_tokens=True)


if __name__ == "__main__":
    mel = DataType.tensor(DataType.float32(), (80, 3000))
    run(sys.argv[1], sys.argv[2], features, Transcriber, "said", DataType.string(), mel)
