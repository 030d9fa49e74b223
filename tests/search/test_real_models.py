"""Search with the default models, over one file of each kind."""

from pathlib import Path

from fixtures.images import boat, receipt, saved
from tidemill import Tidemill

EXAMPLES = Path(__file__).parents[2] / "examples/files"


def test_each_kind_of_query_finds_its_file_and_place(embedded, tmp_path):
    folder = embedded.write(
        {
            "lease.txt": "Der Mietvertrag kann mit einer Frist von drei Monaten gekündigt werden.",
            "sales.txt": "本公司第三季度的销售收入增长了百分之十二。",
            "scrap.txt": "ORSE",
        }
    )
    saved(boat(), folder / "boat.png")
    saved(receipt(), folder / "receipt.png")
    embedded.ingest(folder, EXAMPLES / "tide-mill.pdf", EXAMPLES / "harbour-notice.opus", steps=None)

    with Tidemill(embedded.home) as client:

        def best(query="", **options):
            hit = client.search(query, **options)[0]
            return Path(hit.source).name, hit

        assert best("how long is the notice period for ending a lease")[0] == "lease.txt"
        assert best("quarterly revenue growth")[0] == "sales.txt"
        name, picture = best("a drawing of a sailing boat")
        assert name == "boat.png" and "boat" in picture.snippet
        assert client.artifact(picture.thumbnail).startswith(b"\xff\xd8")
        assert best("when is high tide", kind="document")[1].page == 2
        _, said = best("small boats back before dark", kind="audio")
        assert said.start > 3 and said.snippet.startswith("Small boats")
        assert best(label="boat")[0] == "boat.png"
        assert best(like=saved(boat().resize((200, 150)), tmp_path / "small.jpg"))[0] == "boat.png"
        for unrelated in ("quantum chromodynamics", "asdkjh qwerty"):
            assert all(hit.score < 0.35 for hit in client.search(unrelated))
