"""`embed-text` on llama.cpp's own server."""

import os
import shutil

import numpy as np
import pytest

from harness.inline import Inline
from harness.llama_embedder import llama_embedder

# Of more tokens than its letters suggest, and than the server takes.
CODES = "qxzj kvwq zzxq " * 12
FILES = {"mill.txt": "The tide turns the water wheel.", "codes.txt": CODES, "unseen.txt": "\u200b\u0301"}


def test_chunks_and_queries_of_any_length(embedded, monkeypatch):
    if not (program := shutil.which("llama-server")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs llama-server, which .ci/run installs")
    monkeypatch.setenv("TIDEMILL_OWN_WORKERS", "0")
    inbox = embedded.write(FILES | {f"{number}.txt": f"Sack {number}" for number in range(40)})
    with llama_embedder(program, embedded.folder, **{"ubatch-size": 64, "batch-size": 64}) as url:
        embedded.home.mkdir(exist_ok=True)
        table = f'[models.mini]\nurl = "{url}"\noutput = "embeddings"\ncontext = 64\n'
        (embedded.home / "tidemill.toml").write_text(table)
        inline = Inline(embedded.home)
        rows = inline.ingest(inbox, steps=["embed-text"], models={"embed-text": "mini"})
        assert {name: row.error for name, row in rows.items() if row.status != "done"} == {}
        chunks = list(inline.mill.export(chunks=True, vectors=True))
        assert np.linalg.norm([chunk.vector for chunk in chunks], axis=1) == pytest.approx([1] * 43)
        assert CODES.strip() in [chunk.text for chunk in chunks]
        # Neither shares a word with its file.
        for query, name in {"ocean millrace": "mill.txt", "jzxq qwvk qxzz " * 12: "codes.txt"}.items():
            assert inline.mill.search(query)[0].source == str(inbox / name)
        inline.close()
