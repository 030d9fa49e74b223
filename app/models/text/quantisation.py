"""Makes a faster copy of a converted text model, in 8-bit integers, and keeps it only if it agrees."""

import itertools
from pathlib import Path

import numpy as np

from tidemill.models.runtime.compiled import has_fast_integers
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.networks import CompiledNetwork
from tidemill.models.runtime.openvino import openvino
from tidemill.models.runtime.quantisation import use_integer_products
from tidemill.models.runtime.tokens import Tokenizer
from tidemill.models.text.embedder import FLOAT_FILE, INTEGER_FILE, TextModel

_LEAST_COSINE = 0.996
_SAMPLE = """## 3. Results. The harbour board met on 14 March and, after a long debate, agreed to dredge the
outer channel (see Table 2). Who would pay? Nobody could say, but I think that we should ask them again!
| Item | Qty | Price | |---|---|---| | Rope, 12 mm | 40 | $86.50 | TOTAL INCL. TAX: 1,204.75 THANK YOU
Let f(x) = x^2 + 3; then `solve(f)` returns None. Les marées montent deux fois par jour. 明天上午十点开会。
Patients who took the lower dose recovered as quickly as the others, with fewer side effects (p < 0.05)."""
_CHECKS = [
    "Yes",
    "7",
    "Minutes of the annual meeting",
    "Die Lieferung verzögert sich um zwei Wochen. 这份合同自签字之日起生效。",
    "| 2019 | 4.2% | 118 | n/a |\n| 2020 | 3.9% | 131 | 0.07 |",
    "When the glacier drew back it left a ridge of gravel, behind which a lake slowly filled. Farmers later "
    "cut a ditch through the ridge, and by 1850 they were growing oats where the water had been.",
]


def add_integer_copy(folder: Path, vocabulary: int) -> None:
    if not has_fast_integers():
        return
    model = TextModel(folder)
    tokenizer = model.tokenizer()
    network = openvino().Core().read_model(folder / FLOAT_FILE)
    samples = _samples(tokenizer, vocabulary, min(model.facts.max_tokens, 256))
    use_integer_products(network, ([ids, np.ones_like(ids)] for ids in samples))
    openvino().save_model(network, folder / INTEGER_FILE, compress_to_fp16=False)
    checks = [tokenizer.sequence(text, model.facts.max_tokens) for text in _CHECKS]
    exact, rounded = (
        model.embed(CompiledNetwork(folder / name, Device()), checks) for name in (FLOAT_FILE, INTEGER_FILE)
    )
    if not (exact * rounded).sum(axis=1).min() >= _LEAST_COSINE:
        (folder / INTEGER_FILE).unlink()
        (folder / INTEGER_FILE).with_suffix(".bin").unlink()


def _samples(tokenizer: Tokenizer, vocabulary: int, width: int) -> list[np.ndarray]:
    """Rows of several lengths: prose for the usual ranges, and random tokens for every other script."""
    prose = itertools.cycle(tokenizer(_SAMPLE))
    random = np.random.default_rng(0)
    samples = []
    for length in (2, 8, width - tokenizer.marks):
        written = np.fromiter(prose, np.int64, 512 // length * length).reshape(-1, length)
        for rows in (written, random.integers(vocabulary, size=written.shape)):
            samples.append(np.array([tokenizer.marked(row) for row in rows.tolist()]))
    return samples
