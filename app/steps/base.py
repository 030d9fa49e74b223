"""The interface of a step. A short step sets `reads` and writes `load` and `infer`; the rest has defaults."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic

import msgspec
from typing_extensions import TypeVar

from tidemill.datatypes.columns import Column
from tidemill.datatypes.media_info import Kind, MediaInfo
from tidemill.datatypes.model_ref import ModelRef
from tidemill.datatypes.results import (
    Artifact,
    Earlier,
    File,
    Input,
    Label,
    Output,
    Placed,
    Recipe,
    Requirement,
    Seen,
    Segment,
)
from tidemill.errors import Problem, SetupError
from tidemill.models.hub import fetch, pin
from tidemill.models.runtime.devices import Device
from tidemill.steps import inputs as step_inputs
from tidemill.steps import outputs as step_outputs

if TYPE_CHECKING:
    from tidemill.steps.model_choice import Choice

__all__ = [
    "AnyStep",
    "Artifact",
    "Device",
    "Earlier",
    "File",
    "Input",
    "Label",
    "NoParams",
    "Output",
    "Placed",
    "Recipe",
    "Requirement",
    "Seen",
    "Segment",
    "Step",
]


class NoParams(msgspec.Struct, frozen=True):
    pass


ParamsT = TypeVar("ParamsT", bound=msgspec.Struct, default=Any)
PreparedT = TypeVar("PreparedT", default=Any)
ModelT = TypeVar("ModelT", default=Any)


class Step(Generic[ParamsT, PreparedT, ModelT]):
    """One thing done to an input.

    Producers import a step's module to plan, so it imports readers and runtimes only inside `prepare`,
    `transform`, `load` and `infer`. One instance serves a recipe for the life of a process.
    """

    # pixels, samples, text, pages, segments, bytes, or another step's name. It gives the defaults of `kinds`,
    # `requires`, `inputs` and `prepare`.
    reads: ClassVar[str] = "bytes"
    # For pixels: the shorter side that a picture is scaled to, or an exact width and height.
    image_size: ClassVar[int | tuple[int, int] | None] = None
    # For samples: the longest stretch of a recording that is one input.
    window_seconds: ClassVar[float] = 30
    # Built-ins raise it when the same input would give another result. Any other step that sets none has
    # the hash of its code, and of these `assets`: files that it reads, relative to its module.
    version: ClassVar[str] = "1"
    assets: ClassVar[tuple[str, ...]] = ()
    kinds: ClassVar[frozenset[Kind]] = step_inputs.ALL_KINDS
    default_model: ClassVar[str | None] = None
    # For a step with no model: the step that it requires, which gets any model that is named for this one.
    model_goes_to: ClassVar[str | None] = None
    # A frozen Struct with a default for each field; `--set` fills it.
    Params: ClassVar[type[msgspec.Struct]] = NoParams
    # Steps whose outputs `inputs` wants, if the job has them.
    after: ClassVar[tuple[str, ...]] = ()
    # Whether its segments are the item's own text, to be searched and embedded.
    gives_text: ClassVar[bool] = False
    # A batch closes at this sum of `Input.work`: a few seconds on a CPU. A GPU takes a multiple.
    batch_work: ClassVar[float] = 32
    # About how long a full batch takes on two cores, for forecasts before a home has timed one.
    batch_seconds: ClassVar[float] = 1.5
    # How to find the step that it reads. The registry sets it on each instance.
    _step_class: Callable[[str], type["AnyStep"]] | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "reads" in vars(cls) and "kinds" not in vars(cls):
            cls.kinds = step_inputs.kinds_with(cls.reads)

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.params: ParamsT = msgspec.convert(recipe.params, self.Params)  # type: ignore[assignment]

    @classmethod
    def pin_model(cls, name: str) -> ModelRef:
        """Fix the model's revision as a job is submitted. Raises `UsageError` if it cannot serve."""
        return pin(name)

    @classmethod
    def choose_model(cls, name: str, choice: "Choice") -> ModelRef:
        """As `pin_model`, for a step that goes by its parameters or by the registry."""
        return cls.pin_model(name)

    @classmethod
    def prepared_type(cls) -> Any:
        """What `prepare` hands to `infer`. A Struct or dataclass that is not named comes as a dict."""
        return Any

    @property
    def model(self) -> ModelRef:
        assert self.recipe.model, f"{self.recipe.step} has no model"
        return self.recipe.model

    @property
    def model_folder(self) -> Path:
        """The model's files on this machine, downloaded if need be."""
        return fetch(self.model)

    @property
    def is_built_in(self) -> bool:
        return is_tidemills(type(self).__module__)

    @property
    def reads_text(self) -> bool:
        """Whether it takes the text of every step of its job that gives any."""
        return self.reads in step_inputs.TEXTS

    @property
    def infers(self) -> bool:
        return type(self).infer is not Step.infer

    @property
    def calls_server(self) -> bool:
        """Its `infer` then runs in a queue of its own, which holds no device."""
        return bool(self.recipe.model and self.recipe.model.on_server)

    @property
    def reuses_copies(self) -> bool:
        return type(self).for_copy is not Step.for_copy

    @property
    def reuses_pieces(self) -> bool:
        return type(self).pieces is not Step.pieces

    def requires(self, named: Sequence[str]) -> Sequence[Requirement]:
        """The steps that it cannot do without, in a job that names `named`. They run before it."""
        return step_inputs.requirements(self)

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        """What to read of one file, given the outputs of `after` and `requires` by step. Does no I/O."""
        return step_inputs.inputs(self, shape, earlier)

    def columns(self) -> Sequence[Column]:
        """The keys of its outputs that tables show as columns. By default, from its return annotation."""
        return step_outputs.columns(self, _has_parts(type(self), self._step_class))

    def makes_up_for(self, problem: Problem) -> bool:
        """Whether it reads what another step left unread, so that a job with both lacks nothing."""
        return False

    def prepare(self, input: Input, file: File | None) -> PreparedT | Output:
        """Decode one input, on the CPU pool. An `Output` ends it there. `InputError` fails it alone."""
        value = step_inputs.read(self, input, file)
        return value if isinstance(value, Output) else self.prepare_value(value)

    def prepare_value(self, value: Any) -> PreparedT | Output:
        prepared: PreparedT = self.transform(value)
        return prepared if self.infers else self.output_of(prepared)

    def transform(self, value: Any) -> Any:
        """Turn what it `reads` into the model's input, on the CPU pool. With no `infer`, into the output."""
        return value

    def prepare_for_decoder(self, input: Input, file: File | None) -> PreparedT | Output:
        """In place of `prepare` where the batch is bound for a GPU that decodes JPEGs.

        `infer` must take what it gives on any device, since a batch can change hands.
        """
        return self.prepare(input, file)

    def load(self, device: Device) -> ModelT:
        """Load the model, once for each inference worker."""
        return None  # type: ignore[return-value]

    def infer(self, model: ModelT, batch: Sequence[PreparedT]) -> Sequence[Any]:
        """One output for each input, in order, for `output_of`. None may depend on its batch mates."""
        raise NotImplementedError

    def picture_network(
        self,
        build: Callable[[], Any],
        device: Device,
        *,
        mean: Sequence[float] = (0, 0, 0),
        std: Sequence[float] = (1, 1, 1),
    ) -> Callable[[Sequence[Any]], Any]:
        """For `load`: the torch module that `build` returns, run as the built-in steps run theirs.

        It takes pictures of `image_size`, which it normalises, and gives an array with a row for each.
        """
        from tidemill.models.vision.own_networks import picture_network

        if not isinstance(self.image_size, tuple):
            raise SetupError(f"{self.recipe.step} has no fixed size. Set image_size to a width and a height.")
        named = f"{self.recipe.key().hex()} {getattr(build, '__qualname__', '')} {mean} {std}"
        key = hashlib.sha256(named.encode()).hexdigest()[:24]
        return picture_network(build, device, key, self.image_size, mean, std)

    def output_of(self, given: Any) -> Output:
        """Takes an `Output`, labels, segments, a vector, an artifact, text, or any JSON value."""
        return step_outputs.output_of(given, gives_text=self.gives_text)

    def run(self, model: ModelT, batch: Sequence[PreparedT]) -> list[Output]:
        """`infer`, checked. It is what the pipeline calls."""
        # A call that raises is made again, which must not see what the first one did to its inputs.
        own = batch if self.is_built_in else [_copied(one) for one in batch]
        several: Any = self.infer(model, own)
        # Iterating a dict or a string could give just as many keys or letters as there are inputs.
        if several is None or isinstance(several, Mapping | str | bytes | set):
            raise TypeError(
                f"infer must give a list with one output for each input, not a {type(several).__name__}"
            )
        outputs = [self.output_of(given) for given in several]
        if len(outputs) != len(batch):
            raise ValueError(
                f"infer must give one output for each input, not {len(outputs)} for {len(batch)}"
            )
        return outputs

    def pieces(self, prepared: PreparedT) -> Sequence[PreparedT]:
        """The input as smaller ones that hold just what the model reads, and that it reads each alone.

        Defining it, with `join` and `split`, opts in to reuse by piece: `infer` gets only the new pieces.
        """
        raise NotImplementedError

    def join(self, prepared: PreparedT, outputs: Sequence[Output]) -> Output:
        """The input's output, from those of its pieces."""
        raise NotImplementedError

    def split(self, output: Output) -> Sequence[Output]:
        """Undoes `join`, with an output for each piece. Raises `ValueError` if `output` is damaged."""
        raise NotImplementedError

    def seen(self, prepared: PreparedT) -> Seen:
        """The picture in a prepared image, for a step that has `for_copy`."""
        raise NotImplementedError

    def for_copy(self, output: Output, width: int, height: int) -> Output:
        """An image's output as it holds for a proven copy of this size.

        Defining it opts in to verified reuse, which pays only if the model costs far more than decoding.
        """
        raise NotImplementedError


def is_tidemills(target: str) -> bool:
    """Of a module's name, or of `module:Class`."""
    return target.startswith("tidemill.")


def _has_parts(step: type["AnyStep"], find: Callable[[str], type["AnyStep"]] | None) -> bool:
    """Whether one item can have several of its inputs."""
    if step.inputs is not Step.inputs or step.reads in ("pixels", "samples", "pages"):
        return True
    return step.reads not in step_inputs.FORMS and (find is None or _has_parts(find(step.reads), find))


def _copied(value: Any) -> Any:
    """Arrays come read-only, and a picture copies itself faster than `deepcopy` does."""
    if hasattr(value, "getbands"):
        return value.copy()
    return value if hasattr(value, "dtype") else deepcopy(value)


AnyStep = Step[Any, Any, Any]
