"""Has a document model read formulas, and what OCR doubted or could not read."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from tidemill.datatypes.blocks import StoredBlock
from tidemill.datatypes.media_info import MediaInfo
from tidemill.errors import Problem
from tidemill.generation.messages import Answer, Picture, Prompt
from tidemill.media.layout.markdown import markdown_of
from tidemill.steps.base import Earlier, File, Input, Output, Requirement, Segment
from tidemill.steps.generative import GenerativeStep
from tidemill.steps.rereading.answers import blocks_of, formula_of
from tidemill.steps.rereading.areas import ILLEGIBLE, Area, hard_areas
from tidemill.steps.rereading.checks import UNCONFIRMED, Numbers, fault_of

# For a formula and for text. Docling's models know only the wording that they were trained on.
_ASK_DOCLING = "Convert formula to LaTeX.", "Convert this page to docling."
_ASK_ANY = (
    "Write this formula in LaTeX. Answer with the LaTeX alone.",
    "Transcribe all the text in this image exactly, print and handwriting, in reading order. Answer with the "
    f"text alone, as Markdown, with pipe tables and LaTeX for formulas. Write {UNCONFIRMED} for what you "
    "cannot read.",
)
_WORK_OF_A_PAGE = 8
_BORDER_PIXELS = 16
# A model that repeats itself is stopped at this many tokens, and more for each character and lost line.
_TOKENS, _PER_CHARACTER, _PER_LOST_LINE = 200, 3, 100


class RereadParams(msgspec.Struct, frozen=True):
    max_tokens: Annotated[int, msgspec.Meta(ge=8, le=32_000)] = 3000


class Crop(msgspec.Struct):
    picture: Picture
    area: Area


class Reread(GenerativeStep[RereadParams, Crop]):
    kinds = frozenset({"document", "image"})
    Params = RereadParams
    default_model = "ibm-granite/granite-docling-258M"
    gives_text = True
    batch_work = 16

    @classmethod
    def sends_images(cls, params: Any) -> bool:
        return True

    @classmethod
    def prepared_type(cls) -> Any:
        return Crop

    def requires(self, named: Sequence[str]) -> Sequence[Requirement]:
        return [Requirement("parse"), Requirement("ocr")]

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        return [
            Input(part, work=1 if part.box else _WORK_OF_A_PAGE, before=msgspec.json.encode(area).decode())
            for part, area in hard_areas(earlier)
        ]

    def makes_up_for(self, problem: Problem) -> bool:
        """Each such page is an input, whose own output says what is still unread."""
        return bool(ILLEGIBLE.match(problem.message))

    def prepare(self, input: Input, file: File | None) -> Crop:
        from PIL import ImageOps

        from tidemill.generation.image_inputs import fitted
        from tidemill.media.pixels import pixels

        assert file
        area = msgspec.json.decode(input.before, type=Area)
        upright = pixels(file.path, file.shape, input.part).rotate(
            90 * round(area.rotation / 90), expand=True
        )
        return Crop(fitted(ImageOps.expand(upright, _BORDER_PIXELS, "white"), self.model, is_page=True), area)

    def prompt(self, prepared: Crop) -> Prompt:
        area = prepared.area
        for_formula, for_text = _ASK_DOCLING if "docling" in self.model.name.lower() else _ASK_ANY
        characters = sum(map(len, [*area.sure, *area.doubtful]))
        most = min(
            _TOKENS + _PER_CHARACTER * characters + _PER_LOST_LINE * area.lost_lines, self.params.max_tokens
        )
        return Prompt.of(
            prepared.picture, for_formula if area.kind == "formula" else for_text, max_tokens=most
        )

    def parse(self, prepared: Crop, answer: Answer) -> Output:
        area, numbers = prepared.area, Numbers(prepared.area)
        blocks = blocks_of(answer.text)
        if area.kind == "formula":
            blocks = [StoredBlock(kind="formula", text=formula_of(answer.text), box=(0, 0, 0, 0))]
        fault = fault_of(markdown_of(blocks), area) if answer.is_whole else "was cut off at its length limit"
        for block in blocks:
            block["text"] = numbers.masked(block["text"])
        # Anywhere but on an illegible page, the first reading has a number where this would leave a gap.
        if not fault and numbers.unconfirmed and not area.unread:
            fault = "gave a number that was not read there"
        if fault:
            unread = (
                f"The document model {fault}, so OCR's reading stays. {area.unread}" if area.unread else None
            )
            return Output(
                data={"kind": area.kind, "refused": f"The model {fault}."}, unread=unread, replaces=True
            )
        text = markdown_of(blocks)
        of_page = {"blocks": blocks, "unconfirmed": numbers.unconfirmed} if area.kind == "page" else {}
        data = {"kind": area.kind, **of_page}
        return Output([Segment(text)], text, data=data, unread=_gaps(text, area), replaces=True)

    def accepts_cut_off(self, answers: Sequence[Answer]) -> bool:
        """`parse` refuses such an answer, and the first reading stays."""
        return True


def _gaps(text: str, area: Area) -> str | None:
    if not (area.unread and (count := text.count(UNCONFIRMED))):
        return None
    return (
        f"The text has {UNCONFIRMED} in {count} place{'s' * (count > 1)}, for a number that OCR did not "
        "confirm or a word that the model could not read. Look at the page, and correct its text."
    )
