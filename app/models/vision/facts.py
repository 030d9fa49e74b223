"""What a conversion notes about an image model."""

from typing import Literal

import msgspec

from tidemill.models.vision.resizing import Fitting

Purpose = Literal["vectors", "classes"]


class TowerFacts(msgspec.Struct):
    tokens: int
    padding: int
    # A match's logit is its cosine times `scale`, plus `bias`. A model with no bias only ranks.
    scale: float
    bias: float | None


class ImageFacts(msgspec.Struct):
    fitting: Fitting
    classes: list[str]
    # Whether each class is judged by itself, rather than against the others.
    multi_label: bool
    tower: TowerFacts | None
