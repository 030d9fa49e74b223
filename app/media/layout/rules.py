"""A page's rules, joined from their pieces, and the grids that they form."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tidemill.media.layout.sheet import Box, Line, Placed, spans

# More than this is hatching or graph paper.
_MOST_RULES = 1500


class Rule(NamedTuple):
    """A floor has its y and its ends from the left. A wall has its x and its ends from the top."""

    at: float
    start: float
    end: float


class Rules(NamedTuple):
    floors: list[Rule]
    walls: list[Rule]

    def inside(self, box: Placed) -> "Rules":
        return Rules(
            [
                o
                for o in self.floors
                if box.top < o.at < box.bottom and o.start < box.right and o.end > box.left
            ],
            [
                o
                for o in self.walls
                if box.left < o.at < box.right and o.start < box.bottom and o.end > box.top
            ],
        )


def joined_rules(pieces: Sequence[Box], lines: Sequence[Line], em: float) -> Rules:
    """Without those that underline words, or run through them and so must be hidden or no rules."""
    floors = _joined([Rule(box.top, box.left, box.right) for box in pieces if box.top == box.bottom], em)
    walls = _joined([Rule(box.left, box.top, box.bottom) for box in pieces if box.top != box.bottom], em)
    if len(floors) + len(walls) > _MOST_RULES:
        return Rules([], [])
    ordered = sorted(lines, key=lambda line: line.middle)
    middles = [line.middle for line in ordered]

    def marks_words(floor: Rule) -> bool:
        near = ordered[bisect(middles, floor.at - em) : bisect(middles, floor.at + em / 3)]
        slack = 0.3 * em
        return any(
            line.left - slack < floor.start and floor.end < line.right + slack
            for line in near
            if floor.at < line.bottom + 0.35 * line.size
        )

    def cuts_words(wall: Rule) -> bool:
        along = ordered[bisect(middles, wall.start) : bisect(middles, wall.end)]
        crossing = [one for one in along if one.left < wall.at < one.right]
        cut = sum(o.left + em / 2 < wall.at < o.right - em / 2 for one in crossing for o in one.words)
        return cut > max(1, 0.25 * len({round(one.middle) for one in along}))

    return Rules(
        [one for one in floors if not marks_words(one)], [one for one in walls if not cuts_words(one)]
    )


def grids(rules: Rules, em: float) -> Iterator[Rules]:
    """Groups of floors and walls that meet."""
    if not rules.floors or not rules.walls:
        return
    y, left, right = np.array(rules.floors).T[:, :, None]
    x, top, bottom = np.array(rules.walls).T
    near = em / 2
    meets = (left - near < x) & (x < right + near) & (top - near < y) & (y < bottom + near)
    unseen = meets.any(axis=1)
    while unseen.any():
        floors = np.arange(len(unseen)) == unseen.argmax()
        while ((wider := meets[:, (walls := meets[floors].any(axis=0))].any(axis=1)) != floors).any():
            floors = wider
        unseen &= ~floors
        yield Rules(
            [rules.floors[at] for at in np.flatnonzero(floors)],
            [rules.walls[at] for at in np.flatnonzero(walls)],
        )


def _joined(pieces: list[Rule], em: float) -> list[Rule]:
    """In order. Double rules are one, and so are dashes."""
    runs: list[list[Rule]] = []
    for piece in sorted(pieces):
        if not runs or piece.at - runs[-1][-1].at > em / 5 or piece.at - runs[-1][0].at > em / 2:
            runs.append([])
        runs[-1].append(piece)
    return [
        Rule((run[0].at + run[-1].at) / 2, start, end)
        for run in runs
        for start, end in spans([piece[1:] for piece in run], 0.3 * em)
        if end - start > 0.7 * em
    ]
