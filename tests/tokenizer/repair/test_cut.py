from tokmend.tokenizer.repair.characters import ESSENTIAL
from tokmend.tokenizer.repair.cut import cut_recipe, optional_tokens
from tokmend.tokenizer.repair.plan import Addition, Plan
from tokmend.tokenizer.repair.recipe import Recipe


def test_a_cut_keeps_what_is_essential_required_or_built_on():
    merges = [("a", "b"), ("ab", "c"), ("d", "e"), ("f", "g"), ("h", "i")]
    additions = [Addition(a + b, (a, b), 1, 9 - at) for at, (a, b) in enumerate(merges)]
    plan = Plan(pre_tokenizer=None, additions=(Addition("x", None, 1, ESSENTIAL), *additions))
    recipe = Recipe.model_construct(plan=plan, required=(additions[-1],))
    assert optional_tokens(recipe) == ("ab", "abc", "de", "fg")
    kept = cut_recipe(recipe, ["ab", "de", "fg"]).additions
    assert [addition.token for addition in kept] == ["x", "ab", "abc", "hi"]
