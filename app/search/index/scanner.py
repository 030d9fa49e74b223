"""Searches one snapshot, mapped from its file."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from tidemill.models.runtime.faiss import faiss
from tidemill.search.index.vectors import Floats, Ids

# An approximate snapshot is scanned in part: this share of its lists, and at least so many vectors.
_SCANNED_SHARE = 0.5
_FEWEST_SCANNED = 200_000
_SCANNED_PER_CANDIDATE = 2000
# How many times as many vectors as are wanted go from the one-bit codes to the finer ones.
_SHORTLIST = 16


class OpenSnapshot:
    def __init__(self, path: Path) -> None:
        self._labelled = faiss().read_index(str(path), faiss().IO_FLAG_MMAP_IFC)
        self._index = faiss().downcast_index(self._labelled.index)
        self._owners: Ids = faiss().vector_to_array(self._labelled.id_map)
        self.width: int = self._index.d

    def search(self, query: Floats, count: int, within: Ids | None) -> tuple[Ids, Floats, bool]:
        """The nearest vectors' results, their rough cosines, and whether every list was scanned."""
        options: dict[str, Any] = {}
        if within is not None:
            allowed = np.packbits(np.isin(self._owners, within), bitorder="little")
            options["sel"] = faiss().IDSelectorBitmap(allowed)
        share, total = 1.0, max(len(self._owners), 1)
        if isinstance(self._index, faiss().IndexRefine):
            if within is None:
                scanned = max(_FEWEST_SCANNED, count * _SCANNED_PER_CANDIDATE)
                share = min(1, max(_SCANNED_SHARE, scanned / total))
            lists = faiss().extract_index_ivf(self._index.base_index).nlist
            rough = faiss().SearchParametersIVF(nprobe=math.ceil(share * lists), **options)
            parameters = faiss().IndexRefineSearchParameters(k_factor=_SHORTLIST, base_index_params=rough)
        else:
            parameters = faiss().SearchParameters(**options)
        [cosines], [found] = self._index.search(query[None], min(count, total), params=parameters)
        return self._owners[found[found >= 0]], cosines[found >= 0], share == 1
