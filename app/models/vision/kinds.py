"""Tells from a model's config what it can do with images, without loading it."""

from typing import Any, Literal

from tidemill.datatypes.model_ref import ModelRef
from tidemill.errors import UsageError
from tidemill.models.hub import read_json

DEFAULT_MODEL = "google/siglip-base-patch16-224"
# A paired model has a text tower too, so it can match pictures to any words.
ImageKind = Literal["paired", "classifier", "encoder"]


def image_kind(model: ModelRef) -> ImageKind:
    if model.name == DEFAULT_MODEL:
        return "paired"
    config = read_json(model, "config.json") or {}
    if kind := kind_of(config):
        return kind
    raise UsageError(f"{model.name} is no image model that Tidemill runs. Name one such as {DEFAULT_MODEL}.")


def kind_of(config: dict[str, Any]) -> ImageKind | None:
    if config.get("model_type") in ("siglip", "clip"):
        return "paired"
    if is_timm(config):
        return "classifier" if config.get("num_classes") else "encoder"
    architecture = (config.get("architectures") or [""])[0]
    if architecture.endswith("ForImageClassification"):
        return "classifier"
    return "encoder" if architecture.endswith("Model") and "num_channels" in config else None


def is_timm(config: dict[str, Any]) -> bool:
    return "pretrained_cfg" in config
