"""Turns the steps that a user names into the recipes that a job runs, in order."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import msgspec.inspect

from tidemill.datatypes.results import Recipe, Requirement
from tidemill.datatypes.route import Route, RouteStep
from tidemill.errors import UsageError
from tidemill.generation.selection import ROUTER, Preferences
from tidemill.settings import Settings
from tidemill.steps.base import AnyStep
from tidemill.steps.model_choice import Choice
from tidemill.steps.registry import DEFAULT_STEPS, find, is_edited, step_class, step_for


def build_route(
    steps: Sequence[str] | None = None,
    models: Mapping[str, str] | None = None,
    params: Mapping[str, Any] | None = None,
    config: Settings | None = None,
    fixed: Mapping[str, Recipe] | None = None,
) -> Route:
    """Each step comes after those that it reads.

    `models` is keyed by step and `params` by `step.param`. `fixed` has the recipes that are already chosen.
    """
    named = list(dict.fromkeys(DEFAULT_STEPS if steps is None else steps))
    if not named:
        raise UsageError("Name at least one step.")
    passed_on = {name: step_class(name).model_goes_to for name in named if name in (models or {})}
    models = {passed_on.get(name) or name: model for name, model in (models or {}).items()}
    settings: dict[str, dict[str, Any]] = {}
    for key, value in (params or {}).items():
        step, _, param = key.rpartition(".")
        if not step:
            raise UsageError(f"Write {key!r} as STEP.PARAM, such as transcribe.language.")
        settings.setdefault(step, {})[param] = value

    settings.pop(ROUTER, None)
    preferences = Preferences.among(params or {})

    def recipe_for(name: str, model: str | None) -> Recipe:
        return _recipe(name, model, settings.get(name, {}), preferences, config)

    def shown(name: str, model: str | None = None) -> Recipe:
        return (fixed or {}).get(name) or recipe_for(name, models.get(name, model))

    recipes = {name: shown(name) for name in named}
    has_text = any(_gives_own_text(step_for(recipe)) for recipe in recipes.values())

    def required(recipe: Recipe) -> list[Requirement]:
        return [one for one in step_for(recipe).requires(named) if not (one.for_text and has_text)]

    unexamined = list(recipes.values())
    for recipe in unexamined:
        for name, model, *_ in required(recipe):
            if name not in recipes:
                recipes[name] = shown(name, model)
                unexamined.append(recipes[name])
    if unused := sorted({*models, *settings} - set(recipes)):
        raise UsageError(f"{unused[0]} is given a model or a setting, but is not among the steps that run.")

    route: list[RouteStep] = []
    placing: list[Recipe] = []

    def place(recipe: Recipe) -> int:
        for position, route_step in enumerate(route):
            if route_step.recipe == recipe:
                return position
        if recipe in placing:
            raise UsageError(f"The step {recipe.step} reads its own output. Change what it reads.")
        placing.append(recipe)
        step = step_for(recipe)
        before = [*step.after, *(_text_sources(recipe, recipes) if step.reads_text else ())]
        reads = {name: place(recipes[name]) for name in before if name in recipes}
        for name, model, _, own in required(recipe):
            usual = recipe_for(name, model) if model else recipes[name]
            reads[name] = place(usual if own is None else msgspec.structs.replace(usual, params=own))
        # In the order in which rows put texts together, so that a step reads the row's very text.
        reads = dict(sorted(reads.items(), key=lambda read: read[1]))
        route.append(RouteStep(recipe, reads, hidden=recipe != recipes[recipe.step]))
        return len(route) - 1

    # Sorted, so that the order in which steps are named changes nothing.
    for name in sorted(recipes):
        place(recipes[name])
    return route


def with_todays_params(recipe: Recipe) -> Recipe:
    """With the defaults of any parameters that its step has gained."""
    return msgspec.structs.replace(
        recipe, params=_params(recipe.step, step_class(recipe.step).Params, recipe.params)
    )


def refuse_edited(route: Route) -> None:
    """A job keeps the code that it was submitted with, so trying it again would not try the mended step."""
    for route_step in route:
        if is_edited(route_step.recipe):
            raise UsageError(
                f"The step {route_step.recipe.step} has been edited since this job, which makes all of its "
                "results stale. Run `tidemill reindex` instead."
            )


def _gives_own_text(step: AnyStep) -> bool:
    return step.gives_text and not step.reads_text


def _text_sources(reader: Recipe, recipes: Mapping[str, Recipe]) -> list[str]:
    """Steps that make text from text, as a translation does, do not read each other's."""
    steps = {name: step_for(recipes[name]) for name in sorted(recipes)}
    takes_all = not step_for(reader).gives_text
    return [name for name, step in steps.items() if step.gives_text and (takes_all or not step.reads_text)]


def _recipe(
    name: str, model: str | None, given: Mapping[str, Any], preferences: Preferences, config: Settings | None
) -> Recipe:
    step, version, *_ = find(name)
    if model and not step.default_model:
        raise UsageError(f"The step {name} uses no model.")
    model = model or step.default_model
    values = _params(name, step.Params, given)
    chosen = step.choose_model(model, Choice(name, values, preferences, config)) if model else None
    return Recipe(name, version, values, chosen)


def _params(name: str, kind: type[msgspec.Struct], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every parameter with its value, so that spelling out a default changes no recipe."""
    fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
    values = {}
    for param, value in given.items():
        key = param.replace("-", "_")
        if key not in fields:
            choices = f"It has {', '.join(fields)}." if fields else "It has none."
            raise UsageError(f"The step {name} has no parameter {param!r}. {choices}")
        if isinstance(value, str) and _takes_list(fields[key]):
            value = [entry.strip() for entry in value.split(",") if entry.strip()]
        values[key] = value
    try:
        checked = msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"A parameter of {name} is wrong: {error}.") from None
    try:
        return msgspec.json.decode(msgspec.json.encode(checked), type=dict[str, Any])
    except TypeError as error:
        raise UsageError(f"Params of {name} cannot be stored: {error}. Use the types of JSON.") from None


def _takes_list(annotation: Any) -> bool:
    info = msgspec.inspect.type_info(annotation)
    options = info.types if isinstance(info, msgspec.inspect.UnionType) else (info,)
    return any(isinstance(option, msgspec.inspect.CollectionType) for option in options)
