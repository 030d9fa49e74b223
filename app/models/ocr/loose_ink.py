"""Accounts for the ink that lines of words do not explain: the boxes of forms, and signs that stand alone."""

import math
import re
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from tidemill.media.images.ink import Boxes, Ink
from tidemill.media.images.scans import Pixels, in_grey
from tidemill.media.images.ticks import tick_of
from tidemill.media.text.writing_systems import is_wide
from tidemill.models.ocr.geometry import Strip, around, crop, strip_of, within, without
from tidemill.models.ocr.letter_boxes import letter_boxes
from tidemill.models.ocr.recogniser import CAREFUL, QUICK, Reading, Recogniser

_READ_AS_BOX = re.compile("[□☐☑☒]")
_SIGN = re.compile(r"[-+±<>=]{0,4}\d{0,3}|[✓✔✗✘×]")
# With no words beside it, the recogniser takes a sign for the Chinese character that it resembles.
_LOOK_ALIKES = str.maketrans("十一土士√−", "+-±±✓-")
_WHOLE = ((0.0, 1.0),)


class LooseInk:
    """Of one page, whose text runs along `angle`."""

    def __init__(self, pixels: Pixels, ink: Ink, angle: float, recogniser: Recogniser) -> None:
        self._pixels, self._ink, self._angle, self._recogniser = pixels, ink, angle, recogniser

    def boxes(self, readings: list[Reading]) -> tuple[list[Reading], list[Reading]]:
        """A line for each tick box and each row of letter boxes, and the other lines, cut clear of them."""
        usual = float(np.quantile([reading.strip.height for reading in readings], 0.3))
        # Many Chinese characters are a box with something in it.
        is_chinese = _has_chinese(readings)
        chinese = [
            r.strip
            for r in readings
            if is_chinese and any(map(is_wide, r.text)) and not _READ_AS_BOX.search(r.text)
        ]
        boxes = [
            row
            for row in letter_boxes(self._pixels, self._ink, usual, self._angle, self._recogniser)
            if row.strip.length > 2 * row.strip.height
            or not (_crosses(row.strip, chinese) or _is_in_word(row.strip, readings))
        ]
        marks = self._ink.marks[~within(self._ink.marks, chinese + [box.strip for box in boxes])]
        boxes += self._tick_boxes(marks, readings, usual)
        if not boxes:
            return [], readings
        taken = [box.strip for box in boxes]
        kept = [reading for reading in readings if not _crosses(reading.strip, taken)]
        rest = [piece for one in readings if one not in kept for piece in without(one.strip, taken)]
        return boxes, kept + self._recogniser.read(self._pixels, rest, CAREFUL)

    def _tick_boxes(self, marks: Boxes, readings: list[Reading], usual: float) -> Iterator[Reading]:
        short, long = np.sort(marks[:, 2:] - marks[:, :2]).T
        marks = marks[(short > 0.4 * usual) & (long < 4 * usual) & (long < 1.7 * short)]
        expected = within(
            marks, [r.strip for r in readings if r.confidence > 0.8 and _READ_AS_BOX.search(r.text)]
        )
        for mark, is_expected in zip(marks.astype(int).tolist(), expected, strict=True):
            room = self._room(*mark)
            if not (is_expected or room):
                continue
            box = strip_of(*mark).facing(self._angle)._replace(angle=self._angle)
            # The recogniser may pass over a box and join the words around it, but no letter is this tall.
            if room < 2 and _is_in_word(box, [r for r in readings if box.height < 0.85 * r.strip.height]):
                continue
            wider = box._replace(length=box.length + 4, height=box.height + 4)
            tick = tick_of(in_grey(crop(self._pixels, wider, round(wider.length), round(wider.height))))
            if tick and (label := self._row_of(box, [r.strip for r in readings if len(r.text) > 1], 0.8)):
                yield Reading(self._in_line(wider, label), tick, 1, 1, words=_WHOLE)

    def _room(self, left: int, top: int, right: int, bottom: int) -> int:
        """On how many sides it has a word's space. 0 if it is close to other ink, as a letter is."""
        mask = self._ink.mask
        if abs(math.sin(self._angle)) > 0.7:
            mask, left, top, right, bottom = mask.T, top, left, bottom, right
        room, rows = (bottom - top) // 8 + 1, mask[top:bottom]

        def is_blank(start: int, end: int) -> bool:
            return bool(np.count_nonzero(rows[:, max(start, 0) : end]) < 3)

        if not (is_blank(right, right + room) and is_blank(left - room, left)):
            return 0
        return int(is_blank(right, right + 3 * room)) + int(is_blank(left - 3 * room, left))

    def with_signs(self, lines: list[Reading]) -> list[Reading]:
        """The detector passes over some digits and signs that stand alone, as in a table."""
        known = lines if _has_chinese(lines) else [_as_sign(line) or line for line in lines]
        return known + self._signs([line.strip for line in lines])

    def _signs(self, strips: list[Strip]) -> list[Reading]:
        strays = self._ink.blots[~within(self._ink.blots, strips)]
        usual = float(np.median([strip.height for strip in strips]))
        sizes = (strays[:, 2:] - strays[:, :2]).max(axis=1)
        strays = strays[(sizes > 0.17 * usual) & (sizes < 1.5 * usual)]
        if len(strays) > 10 * len(strips):
            return []
        found, unknown = [], []
        for run in self._runs(strays, usual):
            row = self._row_of(run, strips, 0.3)
            if not row or run.height > row.height or run.length > 3 * row.height:
                continue
            place = self._in_line(run._replace(length=run.length + 0.5 * row.height), row)
            if _crosses(place, strips):
                continue
            if run.height > 0.3 * row.height:
                unknown.append(place)
            elif 1.8 * run.height < run.length < 1.2 * row.height and self._is_printed(run, row):
                # To the recogniser a dash with no words beside it could be any of several things.
                found.append(Reading(place, "-", 0.9, 0.9, words=_WHOLE))
        readings = self._recogniser.read(self._pixels, unknown, QUICK)
        return found + [sign for r in readings if r.confidence > 0.8 and (sign := _as_sign(r))]

    def _runs(self, blots: Boxes, usual: float) -> Iterator[Strip]:
        """Blots that stand close together in a row are one. A run with another near it is of a picture."""
        level = [strip_of(*blot) for blot in blots.tolist()]
        runs: list[Strip] = []
        for blot in sorted(one.facing(self._angle).seen_from(self._angle)._replace(angle=0) for one in level):
            near = (at for at, run in enumerate(runs) if _continues(run, blot, usual))
            if (at := next(near, None)) is None:
                runs.append(blot)
            else:
                runs[at] = around([runs[at], blot])
        x, y = np.array([run[:2] for run in runs]).reshape(-1, 2).T
        for run in runs:
            if ((abs(x - run.x) < run.length / 2 + usual) & (abs(y - run.y) < 0.7 * usual)).sum() == 1:
                yield run.seen_from(-self._angle)

    def _row_of(self, mark: Strip, strips: Sequence[Strip], reach: float) -> Strip | None:
        """The nearest strip whose middle is level with the mark's, to within `reach` of its height."""
        own = mark.seen_from(self._angle)
        level = ((strip.seen_from(self._angle), strip) for strip in strips)
        beside = [
            (abs(seen.x - own.x) - seen.length / 2 + 4 * abs(seen.y - own.y), strip)
            for seen, strip in level
            if abs(seen.y - own.y) < reach * seen.height
        ]
        return min(beside)[1] if beside else None

    def _in_line(self, mark: Strip, row: Strip) -> Strip:
        y = row.seen_from(self._angle).y
        return mark.seen_from(self._angle)._replace(y=y, height=row.height).seen_from(-self._angle)

    def _is_printed(self, dash: Strip, row: Strip) -> bool:
        """A scratch is paler than print, and a piece of a drawing has more ink around it."""
        place = dash._replace(length=dash.length + 0.7 * row.height, height=0.8 * row.height)
        own, printed = (
            in_grey(crop(self._pixels, one, math.ceil(one.length), math.ceil(one.height)))
            for one in (place, row)
        )
        inked = cv2.absdiff(own, np.full_like(own, np.median(printed))) > 0.3 * np.ptp(printed)
        _, _, width, height = cv2.boundingRect(inked.view(np.uint8))
        return (
            bool(np.ptp(own) > 0.6 * np.ptp(printed)) and width < dash.length + 4 and height < dash.height + 4
        )


def _is_in_word(mark: Strip, readings: Sequence[Reading]) -> bool:
    """Whether it is a letter of a word that the recogniser is sure of."""
    for reading in readings:
        strip = reading.strip
        if reading.confidence < 0.9 or math.hypot(mark.x - strip.x, mark.y - strip.y) > strip.length / 2:
            continue
        own, line = mark.seen_from(strip.angle), strip.seen_from(strip.angle)
        share = 0.5 + (own.x - line.x) / line.length
        words = zip(reading.text.split(), reading.words, strict=True)
        if abs(own.y - line.y) < line.height / 2 and any(
            start < share < end and len(word) > 2 and not _READ_AS_BOX.search(word)
            for word, (start, end) in words
        ):
            return True
    return False


def _has_chinese(readings: list[Reading]) -> bool:
    return any(r.confidence > 0.9 and sum(map(is_wide, r.text)) > 1 and not _as_sign(r) for r in readings)


def _as_sign(reading: Reading) -> Reading | None:
    text = reading.text.translate(_LOOK_ALIKES)
    return reading._replace(text=text) if text and _SIGN.fullmatch(text) else None


def _continues(run: Strip, blot: Strip, usual: float) -> bool:
    gap = blot.x - run.x - (blot.length + run.length) / 2
    return gap < 0.4 * usual and abs(blot.y - run.y) < 0.35 * usual


def _crosses(strip: Strip, others: Sequence[Strip]) -> bool:
    return without(strip, others) != [strip]
