"""Make a recipe smaller, once a model has shown what it can learn."""

from collections.abc import Collection

from tokmend.tokenizer.repair.characters import ESSENTIAL
from tokmend.tokenizer.repair.recipe import Recipe


def optional_tokens(recipe: Recipe) -> tuple[str, ...]:
    """The script's own characters stay, as do the user's terms and a resumed repair's tokens."""
    required = {addition.token for addition in recipe.required}
    additions = (each for each in recipe.plan.additions if each.gain != ESSENTIAL)
    return tuple(each.token for each in additions if each.token not in required)


def cut_recipe(recipe: Recipe, dropped: Collection[str]) -> Recipe:
    """A token that a kept one is built on stays."""
    kept, needed, unwanted = [], set[str](), set(dropped)
    for addition in reversed(recipe.plan.additions):
        if addition.token not in unwanted or addition.token in needed:
            kept.append(addition)
            needed.update(addition.parts or ())
    plan = recipe.plan.model_copy(update={"additions": tuple(reversed(kept))})
    return recipe.model_copy(update={"plan": plan})
