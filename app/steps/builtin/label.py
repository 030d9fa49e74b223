"""Says what a picture shows: in the user's own words with a paired model, or in a classifier's classes."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from tidemill.datatypes.media_info import MediaInfo
from tidemill.errors import UsageError
from tidemill.models.runtime.devices import Device
from tidemill.models.vision.kinds import DEFAULT_MODEL, image_kind
from tidemill.steps.base import Earlier, File, Input, Label, Output, Recipe, Requirement, Step
from tidemill.steps.builtin.embed_image import fitted, left_coded
from tidemill.steps.builtin.everyday_labels import EVERYDAY_LABELS
from tidemill.steps.inputs import pictures

if TYPE_CHECKING:
    from tidemill.models.runtime.networks import Floats
    from tidemill.models.vision.inputs import Picture
    from tidemill.models.vision.model import ImageModel

# From prepared vectors or pixels to a row of probabilities for each.
Scorer = Callable[[Sequence["Picture"]], "Floats"]
# Matching a vector costs next to nothing beside a pass over pixels.
_VECTOR_WORK = 1 / 8


class LabelParams(msgspec.Struct, frozen=True):
    labels: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=20_000)] | None = None
    # The text that is matched with the picture; {} stands for the label.
    prompt: str = "a photo of {}"
    top: Annotated[int, msgspec.Meta(ge=1)] = 5

    def __post_init__(self) -> None:
        if "{}" not in self.prompt:
            raise ValueError("prompt must hold {} where the label goes")


class LabelImage(Step[LabelParams, "Picture", Scorer]):
    kinds = frozenset({"image", "video"})
    default_model = DEFAULT_MODEL
    Params = LabelParams
    batch_work = 64

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        kind = image_kind(self.model)
        self._paired = kind == "paired"
        if kind == "encoder":
            raise UsageError(f"{self.model.name} gives no labels. Name a classifier, or {DEFAULT_MODEL}.")
        if not self._paired and self.params != LabelParams(top=self.params.top):
            raise UsageError(
                f"{self.model.name} knows only its own classes. For labels of your own, use {DEFAULT_MODEL}."
            )

    @classmethod
    def prepared_type(cls) -> Any:
        from tidemill.models.vision.inputs import Picture

        return Picture

    def requires(self, named: Sequence[str]) -> Sequence[Requirement]:
        return [Requirement("embed-image", self.model.exact_name) if self._paired else Requirement("scenes")]

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        if not self._paired:
            return [Input(part) for part in pictures(shape, earlier)]
        return [
            Input(part, vector=output.vectors, work=_VECTOR_WORK) for part, output in earlier["embed-image"]
        ]

    def prepare(self, input: Input, file: File | None) -> "Picture":
        import numpy as np

        from tidemill.models.vision.inputs import Picture

        if input.vector:
            return Picture(np.frombuffer(input.vector, "<f4"))
        return fitted(self._image_model, input, file)

    def prepare_for_decoder(self, input: Input, file: File | None) -> "Picture":
        return left_coded(self._image_model, file) or self.prepare(input, file)

    def load(self, device: Device) -> Scorer:
        import numpy as np

        from tidemill.models.vision.model import probabilities

        model = self._image_model
        if tower := model.facts.tower:
            prompts = [self.params.prompt.replace("{}", name) for name in self._names]
            weights = model.text_vectors(prompts, device) * tower.scale
            return lambda vectors: probabilities(
                np.inner(np.stack([one.values for one in vectors]), weights) + (tower.bias or 0),
                each_alone=tower.bias is not None,
            )
        network = model.network(device)
        return lambda images: probabilities(network(images), each_alone=model.facts.multi_label)

    def infer(self, model: Scorer, batch: Sequence["Picture"]) -> Sequence[Output]:
        import numpy as np

        scores = model(batch)
        best = (-scores).argsort()[:, : self.params.top]
        rows = zip(best.tolist(), np.take_along_axis(scores, best, 1).tolist(), strict=True)
        return [
            Output(
                labels=[Label(self._names[at], float(f"{score:.4g}")) for at, score in zip(*row, strict=True)]
            )
            for row in rows
        ]

    @cached_property
    def _names(self) -> Sequence[str]:
        if self._paired:
            return list(dict.fromkeys(self.params.labels or EVERYDAY_LABELS))
        return self._image_model.facts.classes

    @cached_property
    def _image_model(self) -> "ImageModel":
        from tidemill.models.vision.model import ImageModel

        return ImageModel(self.model, "vectors" if self._paired else "classes")
