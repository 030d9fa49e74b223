"""Image models in torch. Only a conversion or a GPU worker imports this."""

import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from PIL import Image

from tidemill.models.runtime.openvino import openvino
from tidemill.models.runtime.quantisation import shrink_weights
from tidemill.models.runtime.tokens import save_tokenizer
from tidemill.models.runtime.torch_networks import exported
from tidemill.models.vision.facts import ImageFacts, Purpose, TowerFacts
from tidemill.models.vision.kinds import is_timm, kind_of
from tidemill.models.vision.resizing import Fitting


class Picked(torch.nn.Module):  # type: ignore[misc]
    """A network with one tensor picked from what it gives."""

    def __init__(self, network: Any, pick: Callable[[Any], Any]) -> None:
        super().__init__()
        self.network, self.pick = network, pick

    def forward(self, input: Any) -> Any:
        return self.pick(self.network(input)).flatten(1)


class FromBytes(torch.nn.Module):  # type: ignore[misc]
    """Takes pictures as they are decoded, so a quarter of the bytes travel and the device normalises them."""

    def __init__(self, network: Any, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", torch.tensor(mean).reshape(1, -1, 1, 1) * 255)
        self.register_buffer("gain", 1 / torch.tensor(deviation).reshape(1, -1, 1, 1) / 255)

    def forward(self, images: Any) -> Any:
        return self.network((images.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) * self.gain)


class Loaded(NamedTuple):
    module: Any
    facts: ImageFacts
    text_tower: Any = None


def load(folder: Path, purpose: Purpose) -> Loaded:
    config = json.loads((folder / "config.json").read_bytes())
    return _timm(folder, purpose) if is_timm(config) else _transformers(folder, config, purpose)


def convert_for_vectors(source: Path, target: Path) -> None:
    _convert(source, target, "vectors")


def convert_for_classes(source: Path, target: Path) -> None:
    _convert(source, target, "classes")


def _convert(source: Path, target: Path, purpose: Purpose) -> None:
    module, facts, text_tower = load(source, purpose)
    (target / "facts.json").write_bytes(msgspec.json.encode(facts))
    ramp = Image.radial_gradient("L").resize((facts.fitting.width, facts.fitting.height)).convert("RGB")
    images = torch.from_numpy(np.stack([np.asarray(ramp)] * 2))
    openvino().save_model(exported(module, images), target / "image.xml")
    if facts.tower:
        save_tokenizer((source / "tokenizer.json").read_text("utf-8"), target / "tokenizer")
        tower = exported(text_tower, torch.arange(3, 13).reshape(2, 5), free_axes=2)
        # Each search loads it afresh.
        shrink_weights(tower)
        openvino().save_model(tower, target / "text.xml")


def _timm(folder: Path, purpose: Purpose) -> Loaded:
    import timm

    network = timm.create_model(f"local-dir:{folder}", pretrained=True)
    data = timm.data.resolve_model_data_config(network)
    _, height, width = data["input_size"]
    scaled = math.floor(width / data["crop_pct"]), math.floor(height / data["crop_pct"])
    keeps_shape = data["crop_mode"] == "center" and width == height
    resample = Image.Resampling[data["interpolation"].upper()]
    fitting = Fitting(width, height, int(resample), scaled[0] if keeps_shape else scaled, rounds_centre=True)
    if purpose == "vectors":
        network.reset_classifier(0)
    classes = _timm_classes(network) if purpose == "classes" else []
    return Loaded(FromBytes(network, data["mean"], data["std"]), ImageFacts(fitting, classes, False, None))


def _timm_classes(network: Any) -> list[str]:
    from timm.data import ImageNetInfo, infer_imagenet_subset

    numbers = range(network.num_classes)
    if names := network.pretrained_cfg.get("label_names"):
        descriptions = network.pretrained_cfg.get("label_descriptions") or {}
        return [str(descriptions.get(name, name)) for name in names]
    if subset := infer_imagenet_subset(network):
        return list(map(ImageNetInfo(subset).index_to_description, numbers))
    return list(map(str, numbers))


def _transformers(folder: Path, config: dict[str, Any], purpose: Purpose) -> Loaded:
    from transformers import AutoImageProcessor, AutoModel, AutoModelForImageClassification

    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    facts = ImageFacts(_fitting(processor), [], False, None)
    text_tower = None
    family = AutoModelForImageClassification if purpose == "classes" else AutoModel
    model, loading = family.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
    )
    if purpose == "classes":
        network = Picked(model, lambda output: output.logits)
        facts.classes = [model.config.id2label[at] for at in range(model.config.num_labels)]
        facts.multi_label = model.config.problem_type == "multi_label_classification"
    elif kind_of(config) == "paired":
        network = _tower(model.vision_model, getattr(model, "visual_projection", None))
        text_tower = _tower(model.text_model, getattr(model, "text_projection", None))
        facts.tower = _tower_facts(folder, model)
    elif any("pooler" in key for key in loading["missing_keys"]):
        # A classifier's file has no weights for the pooler, which would then be random.
        network = Picked(model, lambda output: output.last_hidden_state[:, 0])
    else:
        network = Picked(model, lambda output: output.pooler_output)
    mean, deviation = (
        (processor.image_mean, processor.image_std) if processor.do_normalize else ([0.0], [1.0])
    )
    return Loaded(FromBytes(network, mean, deviation), facts, text_tower)


def _tower(network: Any, projection: Any) -> Any:
    pooled = Picked(network, lambda output: output.pooler_output)
    return pooled if projection is None else torch.nn.Sequential(pooled, projection)


def _tower_facts(folder: Path, model: Any) -> TowerFacts:
    from tokenizers import Tokenizer

    pad = json.loads((folder / "tokenizer_config.json").read_bytes())["pad_token"]
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return TowerFacts(
        tokens=model.config.text_config.max_position_embeddings,
        padding=tokenizer.token_to_id(pad if isinstance(pad, str) else pad["content"]),
        scale=model.logit_scale.exp().item(),
        bias=model.logit_bias.item() if hasattr(model, "logit_bias") else None,
    )


def _fitting(processor: Any) -> Fitting:
    size, resample = processor.size, int(processor.resample)
    shorter = size.get("shortest_edge")
    if (share := getattr(processor, "crop_pct", None)) and shorter:
        # ConvNeXt's processor, which ResNet uses too, crops only below 384 pixels.
        return Fitting(
            shorter, shorter, resample, int(shorter / share) if shorter < 384 else (shorter, shorter)
        )
    kept = processor.crop_size if getattr(processor, "do_center_crop", False) else size
    return Fitting(kept["width"], kept["height"], resample, shorter or (size["width"], size["height"]))
