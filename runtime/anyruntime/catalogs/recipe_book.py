"""The recipes that a catalog may name, and the check that it gives each what it needs."""

from collections.abc import Iterator, Mapping

from anyruntime.catalogs.google import RECIPES
from anyruntime.catalogs.leaf import Leaf
from anyruntime.catalogs.recipes import Recipe


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise ValueError(f'there is no recipe "{name}"; there are {", ".join(RECIPES)}')
    return RECIPES[name]


def recipe_faults(leaf: Leaf, leaves: Mapping[tuple[str, ...], Leaf]) -> Iterator[str]:
    if leaf.spec.recipe is None:
        return
    recipe = recipe_named(leaf.spec.recipe)
    if recipe.writes != leaf.side_effect or leaf.spec.kind != "request":
        yield f"its recipe needs a route, and side_effect = {str(recipe.writes).lower()}"
    for name in {*recipe.takes, *recipe.sets} - leaf.fields.keys():
        yield f'its recipe needs the flag "{name}"'
    for name in set(recipe.required) - set(leaf.needed):
        yield f'its recipe needs "{name}" in its route or in required'
    for command in recipe.reads:
        read = leaves.get(tuple(command.split()))
        if read is None or read.side_effect or read.spec.recipe:
            yield f'its recipe needs the command "{command}", as a plain read'
