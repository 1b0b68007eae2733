"""A recipe with one part taken out, on a real model, at equal time.

    python -m benchmarks.ablate teacher [PART...]
    python -m benchmarks.ablate corpus [PART...]

The part `nothing` is the whole recipe. Run it with a second `--seed` to see the noise.
"""

import argparse
import json

from benchmarks.ablation import corpus, teacher

RECIPES = {"teacher": teacher, "corpus": corpus}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    recipe = RECIPES[args.recipe]
    if unknown := set(args.parts) - set(recipe.PARTS):
        parser.error(f"no part is named {unknown.pop()}; choose from {', '.join(recipe.PARTS)}")
    with recipe.runner() as run:
        for part in args.parts or recipe.PARTS:
            with recipe.PARTS[part]():
                found = run(args.seconds or recipe.SECONDS, args.seed)
            print(part, json.dumps({k: round(v, 3) for k, v in found.items()}), flush=True)


if __name__ == "__main__":
    main()
