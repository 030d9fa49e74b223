"""Transcribes a folder with faster-whisper: int8, greedy, two threads.

    python faster_whisper_transcribe.py FOLDER OUT.jsonl MODEL_FOLDER [--batched] [--language CODE]

MODEL_FOLDER is a CTranslate2 model, as made by

    ct2-transformers-converter --model openai/whisper-base --output_dir MODEL_FOLDER \
        --quantization int8 --copy_files tokenizer.json preprocessor_config.json

--batched takes its pipeline that batches the windows of one long recording.
--language spares it detecting one, for which it runs the encoder once more for each file.
"""

import argparse
import json
from pathlib import Path

from faster_whisper import BatchedInferencePipeline, WhisperModel


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("model")
    parser.add_argument("--batched", action="store_true")
    parser.add_argument("--language")
    arguments = parser.parse_args()

    model = WhisperModel(arguments.model, device="cpu", compute_type="int8", cpu_threads=2)
    transcriber = BatchedInferencePipeline(model) if arguments.batched else model
    with arguments.out.open("w", encoding="utf-8") as out:
        for path in sorted(arguments.folder.iterdir()):
            segments, _ = transcriber.transcribe(str(path), beam_size=1, language=arguments.language)
            text = "".join(segment.text for segment in segments).strip()
            print(json.dumps({"file": path.name, "text": text}), file=out)


if __name__ == "__main__":
    main()
