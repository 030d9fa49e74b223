"""Gives a vector for each page of an image and each scene of a video."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tidemill.datatypes.media_info import MediaInfo
from tidemill.datatypes.model_ref import ModelRef
from tidemill.models.hub import pin
from tidemill.models.runtime.devices import Device
from tidemill.models.vision.kinds import DEFAULT_MODEL, image_kind
from tidemill.steps.base import Earlier, File, Input, NoParams, Output, Requirement, Step
from tidemill.steps.inputs import pictures

if TYPE_CHECKING:
    from tidemill.models.runtime.networks import Floats
    from tidemill.models.vision.inputs import Picture
    from tidemill.models.vision.model import ImageModel, ImageNetwork, TextTower

# Stands in for the bias of a model that has none: about where CLIP's matches begin.
_EVEN_ODDS_COSINE = 0.25
# A model with a bias gives the odds that a text is a picture's very caption. A true query has far lower ones.
_EVEN_ODDS_LOGIT = -5
_SOFTENING = 1.5
_UNRELATED_COSINE = 0.45


def fitted(model: "ImageModel", input: Input, file: File | None) -> "Picture":
    from tidemill.media.pixels import pixels
    from tidemill.models.vision.inputs import Picture

    assert file
    fitting = model.facts.fitting
    return Picture(fitting(pixels(file.path, file.shape, input.part, shorter=fitting.shorter)))


def left_coded(model: "ImageModel", file: File | None) -> "Picture | None":
    from tidemill.models.vision.inputs import coded_picture

    if not file or (file.shape.kind, file.shape.format, file.shape.pages or 1) != ("image", "jpeg", 1):
        return None
    return coded_picture(file.path, model.facts.fitting)


class EmbedImage(Step[NoParams, "Picture", "ImageNetwork"]):
    kinds = frozenset({"image", "video"})
    default_model = DEFAULT_MODEL

    _text_tower: "TextTower | None" = None

    @classmethod
    def pin_model(cls, name: str) -> ModelRef:
        model = pin(name)
        image_kind(model)
        return model

    @classmethod
    def prepared_type(cls) -> Any:
        from tidemill.models.vision.inputs import Picture

        return Picture

    def requires(self, named: Sequence[str]) -> Sequence[Requirement]:
        return [Requirement("scenes")]

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        return [Input(part) for part in pictures(shape, earlier)]

    def prepare(self, input: Input, file: File | None) -> "Picture":
        return fitted(self._image_model, input, file)

    def prepare_for_decoder(self, input: Input, file: File | None) -> "Picture":
        return left_coded(self._image_model, file) or self.prepare(input, file)

    def load(self, device: Device) -> "ImageNetwork":
        return self._image_model.network(device)

    def infer(self, model: "ImageNetwork", batch: Sequence["Picture"]) -> Sequence[Output]:
        from tidemill.models.runtime.networks import unit_rows

        return [Output(vectors=row.tobytes()) for row in unit_rows(model(batch))]

    def embed_query(self, text: str, device: Device) -> "Floats | None":
        """A unit vector to compare with pictures', or None if the model reads no text. Runs on the CPU."""
        if image_kind(self.model) != "paired":
            return None
        if self._text_tower is None:
            self._text_tower = self._image_model.text_tower(device, one_call=True)
        vector: Floats = self._text_tower.embed([text])[0]
        return vector

    def relevance(self, cosines: "Floats") -> "Floats":
        """From 0 to 1, with a half where pictures begin to show what a query says."""
        from tidemill.models.vision.model import probabilities

        tower = self._image_model.facts.tower
        if tower is None:
            return cosines.clip(0, 1)
        bias = -tower.scale * _EVEN_ODDS_COSINE if tower.bias is None else tower.bias - _EVEN_ODDS_LOGIT
        return probabilities(cosines * (tower.scale / _SOFTENING) + bias / _SOFTENING, each_alone=True)

    def likeness(self, cosines: "Floats") -> "Floats":
        """From 0, for the cosine of unrelated pictures, to 1."""
        return ((cosines - _UNRELATED_COSINE) / (1 - _UNRELATED_COSINE)).clip(0, 1)

    @cached_property
    def _image_model(self) -> "ImageModel":
        from tidemill.models.vision.model import ImageModel

        return ImageModel(self.model, "vectors")
