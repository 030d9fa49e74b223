"""A month of cron in miniature: the mirror must equal the files, and quiet nights must cost nothing."""

import json
import random

import pytest

from harness.feed import STEPS, Mirror
from harness.nightly import opened
from harness.site import zipped

WORDS = ["tide", "mill", "sluice", "pond", "wheel"]


class Share:
    """Files, and what a mirror of their chunks should hold."""

    def __init__(self, nightly, seed, by_manifest):
        self.nightly, self.mill, self.chance = nightly, nightly.mill, random.Random(seed)
        self.folder, self.by_manifest = nightly.site.inbox, by_manifest
        self.texts, self.ids, self.corrected, self.binned = {}, {}, {}, []
        self.write("anchor.txt", "anchor")
        for _ in range(5):
            self.add()

    def write(self, name, text):
        self.nightly.site.write({name: zipped({"in.txt": text}) if name.endswith(".zip") else text})
        self.texts[name] = text

    def new_name(self, kind=None):
        kind = kind or self.chance.choice(["txt", "txt", "zip"])
        return f"{self.chance.randrange(2)}/{self.chance.randrange(6)}.{kind}"

    def some_name(self):
        return self.chance.choice(sorted(self.texts.keys() - {"anchor.txt"}) or [self.add()])

    def add(self, name=None):
        name = name or self.new_name()
        self.write(name, "\n\n".join(self.chance.choices(WORDS, k=self.chance.choice([0, 1, 1, 2, 3]))))
        return name

    def edit(self):
        self.add(self.some_name())

    def delete(self):
        name = self.some_name()
        (self.folder / name).unlink()
        self.binned.append((name, self.texts.pop(name)))

    def put_back(self):
        if self.binned:
            self.write(*self.binned.pop())

    def move(self):
        old = self.some_name()
        new = self.new_name(old[-3:])
        (self.folder / new).parent.mkdir(exist_ok=True)
        (self.folder / old).replace(self.folder / new)
        self.texts[new] = self.texts.pop(old)

    def renumber(self):
        self.ids[self.some_name()] = self.chance.randrange(100)

    def cron(self):
        if self.by_manifest:
            lines = [json.dumps({"source": name, "id": self.ids.get(name, 0)}) for name in self.texts]
            (manifest := self.folder / ".manifest").write_text("\n".join(lines))
            job = self.nightly.job(manifest=manifest, steps=STEPS)
        else:
            job = self.nightly.job(self.folder, steps=STEPS)
        self.nightly.reindex(self.folder)
        return job

    def meddle(self, job):
        """What an operator does by day, after the night's run."""
        name, luck = self.chance.choice(sorted(self.texts)), self.chance.random()
        if luck < 0.2:
            self.mill.retry(job.id)
        elif (
            luck < 0.4
            and name.endswith(".txt")
            and self.texts[name]
            and self.texts[name] not in self.corrected
        ):
            self.mill.correct(self.folder / name, "mended")
            self.corrected[self.texts[name]] = "mended"
        elif luck < 0.6 and name != "anchor.txt":
            self.mill.forget(self.folder / name)
            (self.folder / name).unlink()
            del self.texts[name]
        self.nightly.run()

    def assert_mirrored(self, mirror):
        held = {source.removeprefix(f"{self.folder}/"): chunks for source, chunks in mirror.held.items()}
        wanted = {
            name + "!/in.txt" * name.endswith(".zip"): name for name, text in self.texts.items() if text
        }
        assert held.keys() == wanted.keys()
        for source, name in wanted.items():
            text = self.texts[name]
            # A correction goes when the last source with its content is forgotten.
            assert "\n\n".join(one["text"] for one in held[source]) in (text, self.corrected.get(text))
            assert held[source][0]["meta"] == ({"id": self.ids.get(name, 0)} if self.by_manifest else {})


def live(nightly, seed, by_manifest, nights):
    share = Share(nightly, seed, by_manifest)
    rows, chunks = mirrors = [Mirror(nightly.mill, chunks=chunks) for chunks in (False, True)]
    changes = [share.add, share.edit, share.delete, share.put_back, share.move, share.renumber]
    for _ in range(nights):
        for change in share.chance.choices(changes, k=share.chance.randrange(4)):
            change()
        share.meddle(share.cron())
        rows.check(), chunks.check()
        share.assert_mirrored(chunks)
    share.cron()
    before = nightly.count("items"), [mirror.check() for mirror in mirrors]
    share.cron()
    assert (nightly.count("items"), [mirror.check() for mirror in mirrors]) == (before[0], [set(), set()])
    assert not nightly.mill.check()


@pytest.mark.parametrize(("setup", "by_manifest", "nights"), [("embedded", False, 12), ("redis", True, 4)])
def test_a_mirror_follows_the_files(make_site, setup, by_manifest, nights):
    with opened(make_site(setup)) as nightly:
        live(nightly, 1, by_manifest, nights)
