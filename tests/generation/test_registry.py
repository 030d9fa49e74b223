"""What the registry takes, and what the router chooses from it."""

import pytest
from msgspec.structs import replace

from tidemill.errors import UsageError
from tidemill.generation.registry import Entry, Registry
from tidemill.generation.selection import Preferences, Task, choose, fallbacks
from tidemill.settings import Settings

HERE, THERE, ELSEWHERE = "http://127.0.0.1:1/v1", "https://there.invalid/v1", "https://elsewhere.invalid/v1"
MODELS = {
    "best": Entry(url=THERE, quality=90, speed=20, input_price=5, inputs=("image",)),
    "sibling": Entry(url=THERE, quality=60, speed=50, input_price=1),
    "quick": Entry(url=ELSEWHERE, quality=55, speed=300, input_price=0.5),
    "near": Entry(url=HERE, quality=40, speed=25),
    "own": Entry(model="someone/small", quality=20, speed=10),
    "clerk": Entry(url=ELSEWHERE, quality=99, tasks=("extract",)),
    "vectors": Entry(url=HERE, output="embeddings", quality=100),
}
SUMMARIZE = Task("summarize")


@pytest.mark.parametrize(
    ("task", "preferences", "chosen"),
    [
        (SUMMARIZE, {}, "best"),
        (SUMMARIZE, {"prefer": "speed"}, "quick"),
        (SUMMARIZE, {"prefer": "cost"}, "near"),
        (SUMMARIZE, {"prefer": "cost", "min_quality": "58"}, "sibling"),
        (SUMMARIZE, {"max-wait": "5"}, "sibling"),
        (Task("extract"), {}, "clerk"),
        (Task("caption", images=True), {"prefer": "speed"}, "best"),
    ],
)
def test_the_router_picks_by_task_and_preferences(task, preferences, chosen):
    given = Preferences.among({f"router.{key}": value for key, value in preferences.items()})
    assert choose(Registry(MODELS), task, None, given).name == chosen


def test_built_in_models_serve_only_where_no_listed_one_can():
    registry = Registry({"weak": Entry(url=HERE, quality=1)})
    assert choose(registry, SUMMARIZE, None, Preferences()).name == "weak"
    assert choose(registry, Task("caption", images=True), None, Preferences()).name == "smolvlm-500m"
    assert choose(Registry({}), SUMMARIZE, None, Preferences("speed")).name == "smollm2-360m"


@pytest.mark.parametrize(
    ("task", "name", "preferences", "said"),
    [
        (SUMMARIZE, None, Preferences(min_quality=95), "best: quality 90"),
        (SUMMARIZE, "bets", Preferences(), "Did you mean best"),
        (SUMMARIZE, "vectors", Preferences(), "gives embeddings"),
        (Task("caption", images=True), "quick", Preferences(), "takes no images"),
        (Task("ask", output="image"), None, Preferences(), "No model gives image"),
    ],
)
def test_what_cannot_be_served_is_refused(task, name, preferences, said):
    with pytest.raises(UsageError, match=said):
        choose(Registry(MODELS), task, name, preferences)


def test_no_fallback_takes_data_to_a_new_host_unless_it_is_listed():
    def chain(first, preferences=None, is_named=False, **changes):
        registry = Registry(MODELS | {first: replace(MODELS[first], **changes)})
        found = fallbacks(
            registry, registry.named(first), SUMMARIZE, preferences or Preferences(), is_named=is_named
        )
        return [one.name for one in found]

    assert chain("best") == ["sibling", "near", "own"]
    assert chain("best", Preferences(min_quality=50)) == ["sibling"]
    assert chain("near") == ["own"]
    assert chain("own") == chain("best", is_named=True) == chain("best", fallbacks=()) == []
    assert chain("own", is_named=True, fallbacks=("quick",)) == ["quick"]


def test_fallbacks_belong_to_the_name_that_lists_them():
    own = MODELS["near"]
    twins = {"open": replace(own, model="m", fallbacks=("best",)), "private": replace(own, model="m")}
    registry = Registry(MODELS | twins)
    model = registry.named("private").pinned()
    assert [registry.behind(model, name).fallbacks for name in ("open", "private", "")] == [
        ("best",),
        None,
        (),
    ]


def test_a_recipe_changes_with_just_what_decides_an_answer():
    def pinned(name="a", **changes):
        return Registry({name: replace(Entry(url=THERE, model="m"), **changes)}).named(name).pinned()

    harmless = {"quality": 1, "input_price": 9, "concurrency": 1, "api_key_env": "K", "url": f"{THERE}/"}
    assert pinned("renamed", **harmless) == pinned()
    telling = {"url": HERE, "model": "n", "revision": "2", "options": {"seed": 1}, "context": 999}
    assert all(pinned(**{key: value}) != pinned() for key, value in telling.items())
    assert pinned(inputs=("image",), image_pixels=512) != pinned(inputs=("image",))
    assert "there" not in repr(pinned())


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('url = "https://me:sk-secret@there.invalid"', "no password"),
        ('url = "https://there.invalid/v1?key=sk-secret"', "no query"),
        ('url = "localhost:8080"', "http"),
        (f'url = "{HERE}"\napi_key_env = "sk-secret"', "variable's name"),
        (f'url = "{HERE}"\napi_key = "sk-secret"', "api_key_env"),
        (f'url = "{HERE}"\nfallbacks = ["nobody"]', "no other model"),
        (f'url = "{HERE}"\noptions = {{stream = false}}', "which Tidemill sets"),
        (f'url = "{HERE}"\nconcurrency = 0', "concurrency"),
        ('model = "a/b"\noutput = "image"', "url"),
        ("quality = 3", "model .* is missing"),
    ],
)
def test_a_wrong_table_is_named_without_its_secrets(tmp_path, table, said):
    (tmp_path / "tidemill.toml").write_text(f"[models.mine]\n{table}\n")
    with pytest.raises(UsageError, match=said) as raised:
        Registry.of(Settings.load(home=tmp_path))
    assert "sk-secret" not in str(raised.value)
