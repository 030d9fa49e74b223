"""What an older release left behind goes on once built-in steps have new versions."""

from contextlib import contextmanager
from unittest import mock

import pytest
from sqlalchemy import select

from fixtures.documents import scanned_pdf, text_pdf
from harness.nightly import opened
from tidemill.datatypes.media_info import Part
from tidemill.errors import InputError
from tidemill.pipeline.leases import dissolve
from tidemill.steps import registry
from tidemill.steps.base import Input, Output, Segment, Step
from tidemill.steps.builtin.chunk import Chunk
from tidemill.steps.builtin.embed_text import EmbedText
from tidemill.steps.builtin.ocr import Ocr
from tidemill.steps.builtin.parse import NEEDS_OCR
from tidemill.store.columns import output_of
from tidemill.store.queries.routes import recipe_of
from tidemill.store.schema.core import recipes, results

STEPS = ["parse", "chunk"]


class OldParse(Step):
    """It has no model, reads in capitals, and takes every PDF for a scan."""

    version = "0"
    kinds = frozenset({"document"})
    gives_text = True

    def inputs(self, shape, earlier):
        return [Input(Part(1, shape.pages) if shape.pages else Part())]

    def prepare(self, input, file):
        if file.shape.pages:
            return Output(parts=[Part(page=1)], unread=f"It is scanned. {NEEDS_OCR}")
        if (text := file.path.read_text()).startswith("hard"):
            raise InputError("corrupt", "This file is too hard.")
        return Output([Segment(text.upper())])


class OldChunk(Chunk):
    version = "0"


class OldEmbedText(EmbedText):
    version = "0"


class OldOcr(Ocr):
    version = "0"

    def prepare(self, input, file):
        return Output([Segment("THE MIL", box=(0, 0, 9, 9))], text="THE MIL")


@contextmanager
def old_release():
    old = {"parse": OldParse, "chunk": OldChunk, "embed-text": OldEmbedText, "ocr": OldOcr}
    with (
        mock.patch.object(registry, "_built_in", lambda name, _: registry.Found(old[name], "0")),
        mock.patch.object(registry, "_instances", {}),
    ):
        yield


@pytest.fixture
def nightly(site):
    with opened(site) as nightly:
        yield nightly
        assert nightly.mill.check() == []
        with nightly.store.read() as tx:
            stored = select(results.c.output, recipes.c.definition).where(recipes.c.id == results.c.recipe_id)
            for row in tx.rows(stored.where(results.c.status == "done", recipes.c.step == "parse")):
                for text in (segment.text for segment in output_of(row.output).segments):
                    is_old = recipe_of(row).version == "0"
                    assert text.isupper() == is_old or text.startswith("Corrected"), text


def texts(nightly):
    """Of each record, whose chunks must say the same."""
    rows = {row.source: row for row in nightly.mill.export()}
    assert {(row.status, *row.stale) for row in rows.values()} == {("done",)}
    chunks = {chunk.source: chunk.text for chunk in nightly.mill.export(chunks=True)}
    assert chunks == {source: row.text for source, row in rows.items()}
    return sorted(chunks.values())


def half_done(nightly, label="parse", stage="prepare"):
    """A job in which one file has ended, and one has come as far as this."""
    folder = nightly.site.write({"a.txt": "the pond", "b.txt": "the weir"})
    nightly.job(folder / "a.txt", steps=STEPS)
    job = nightly.mill.ingest(folder, steps=STEPS, meta={"mill": "north"})
    nightly.run(held=lambda batch: (batch.step, batch.stage) == (label, stage))
    assert (job.progress().done, job.progress().total) == (1, 2)
    return job


@pytest.mark.parametrize(
    "reached", [("identify", "identify"), ("parse", "prepare"), ("parse", "store"), ("chunk", "prepare")]
)
def test_a_running_job_goes_on_and_reindex_does_the_rest(nightly, reached):
    with old_release():
        job = half_done(nightly, *reached)
    nightly.run()
    assert job.progress().state == "finished"
    assert [row.text for row in job.results()] == texts(nightly) == ["THE POND", "the weir"]
    assert len({chunk.recipe for chunk in nightly.mill.export(job.id, chunks=True)}) == 2
    assert [hit.snippet for hit in nightly.mill.search("pond")] == ["THE POND"]

    assert nightly.reindex().outdated == 1
    assert texts(nightly) == ["the pond", "the weir"]
    assert [row.text for row in job.results()] == ["THE POND", "the weir"]
    assert nightly.mill.reindex().start() == []


def test_the_same_command_finds_its_paused_job(nightly):
    with old_release():
        job = half_done(nightly)
        batches = nightly.batches()
        job.pause()
        with nightly.store.write() as tx:
            dissolve(tx, [batch.id for batch in batches])
    assert nightly.job(nightly.site.inbox, steps=STEPS, meta={"mill": "north"}).id == job.id
    assert job.progress().state == "finished"
    assert texts(nightly) == ["THE POND", "the weir"]


def test_a_retry_reads_only_the_failed_file_with_the_new_version(nightly):
    with old_release():
        job = nightly.job(nightly.site.write({"a.txt": "the pond", "b.txt": "hard water"}), steps=STEPS)
    assert nightly.mill.retry(job.id)
    nightly.run()
    assert texts(nightly) == ["THE POND", "hard water"]


def test_an_unfinished_reindex_publishes_what_it_held_back(nightly):
    params = {"chunk.chunk_size": 500}
    with old_release():
        folder = nightly.site.write({"a.txt": "the pond", "b.txt": "the weir"})
        nightly.job(folder, steps=STEPS)
        nightly.mill.for_tenant("other").ingest(folder / "a.txt", steps=STEPS, params=params)
        nightly.run()
        [job] = nightly.mill.reindex(params=params).start()
        assert job.progress().done == 1
    nightly.run()
    assert texts(nightly) == ["THE POND", "the weir"]
    assert nightly.reindex().outdated == 1


def test_an_older_worker_leaves_the_job_waiting(nightly):
    with old_release():
        job = half_done(nightly)
    nightly.advance(*nightly.batches())
    with old_release():
        assert not nightly.attempt(*nightly.batches())
        assert "version 0 is installed here" in job.progress().waiting
    nightly.run()
    assert texts(nightly) == ["THE POND", "the weir"]


def test_a_correction_of_old_text_needs_no_file_and_outlasts_reindex(nightly):
    with old_release():
        folder = nightly.site.write({"a.txt": "the pond", "b.txt": "the weir"})
        nightly.job(folder, steps=STEPS)
        nightly.mill.correct(folder / "a.txt", "Corrected pond")
        nightly.run()
    away = folder.rename(folder.with_name("away"))
    nightly.mill.correct(folder / "b.txt", "Corrected weir")
    nightly.run()
    assert texts(nightly) == ["Corrected pond", "Corrected weir"]

    away.rename(folder)
    assert nightly.reindex().outdated == 2
    assert texts(nightly) == ["Corrected pond", "Corrected weir"]
    for correction in list(nightly.mill.corrections()):
        nightly.mill.withdraw_correction(correction.id)
    nightly.run()
    assert texts(nightly) == ["the pond", "the weir"]


def test_a_correction_of_a_scan_outlasts_whichever_step_now_reads_the_page(nightly):
    folder = nightly.site.write({})
    paths = (
        text_pdf(folder / "a.pdf", ["The mill turns."]),
        scanned_pdf(folder / "b.pdf", ["The mill stands."]),
    )
    with old_release():
        nightly.job(folder, steps=[*STEPS, "ocr"])
    for path in paths:
        nightly.mill.correct(path, "Corrected mill", page=1)
    nightly.run()
    assert texts(nightly) == ["Corrected mill"] * 2
    assert nightly.reindex().outdated == 2
    assert texts(nightly) == ["Corrected mill"] * 2


def test_a_cleared_result_is_computed_again_with_the_new_version(nightly):
    with old_release():
        [row] = nightly.job(nightly.site.write({"a.txt": "the pond"}), steps=STEPS).results()
    nightly.mill.clear(row.sha256, reprocess=True)
    nightly.run()
    assert texts(nightly) == ["the pond"]


def test_old_vectors_answer_queries_and_examples(nightly, tmp_path):
    with old_release():
        files = {"a.txt": "a physician examined the patient", "b.txt": "the tide fills the pond"}
        nightly.job(nightly.site.write(files), steps=["parse", "embed-text"])
    (example := tmp_path / "example.txt").write_text("A DOCTOR SAW A SICK MAN")
    assert nightly.mill.search("DOCTOR")[0].source.endswith("a.txt")
    assert nightly.mill.search(like=example)[0].source.endswith("a.txt")
