"""Train each recipe on abdomen-ct, and score it on abdomen-mr without adaptation.

python benchmarks/training_recipes.py [--size cpu|gpu] [--steps N] [RECIPE ...]
"""

import sys

import click
import numpy as np

import dgtta
from dgtta.evaluation.cases import score_case
from dgtta.files import atomic
from dgtta.imaging.read import read_label_map
from training_runs import ROOT, folder_options, labelled_scans, print_table, trained

SIZES = {
    "cpu": (2500, "--spacing 7 --patch 24,32,40 --widths 16,16,32,64 --learning-rate 0.005"),
    "gpu": (7000, "--spacing 3 --patch 64,96,112 --widths 16,32,64,128,128"),
}


def oriented_label_maps(shared, out):
    folder = out / "abdomen-label-maps"
    if not folder.exists():
        sys.path.append(str(ROOT / "recipes"))
        from orient_label_maps import orient

        with atomic(folder) as staged:
            orient(shared / "data/abdomen-label-maps", staged)
    return folder


def dice(model, pairs, labels, *, postprocess):
    """In percent, by scan and structure."""
    rows = []
    for scan, reference in pairs:
        result = dgtta.segment(scan, model=model, settings=dgtta.Settings(adapt="off", postprocess=postprocess))
        scores = score_case(result.segmentation, result.labels, read_label_map(reference)[0], labels, metrics=["dice"])
        rows.append([100 * score.metrics["dice"] for score in scores])
    return np.array(rows)


@click.command(help=__doc__)
@click.argument("recipes", nargs=-1)
@click.option("--size", type=click.Choice(list(SIZES)), default="cpu")
@click.option("--steps", type=int)
@folder_options
def main(recipes, size, steps, shared, out):
    steps, flags = steps or SIZES[size][0], SIZES[size][1].split()
    pairs, labels = labelled_scans(shared / "data/abdomen-mr")
    rows = []
    for recipe in recipes or ("plain", "gin", "ssc", "gin-ssc", "strong"):
        model = out / f"recipes-{size}-{steps}" / recipe
        maps = ["--label-maps", oriented_label_maps(shared, out)] if recipe == "strong" else []
        seconds = trained(shared / "data/abdomen-ct", model, "--recipe", recipe, "--steps", steps, *flags, *maps)
        raw, cleaned = (dice(model, pairs, labels, postprocess=choice) for choice in (False, True))
        figures = [raw.mean(), cleaned.mean(), cleaned.mean(1).min(), *cleaned.mean(0), seconds / 60]
        rows.append([recipe, str(steps), *(f"{figure:.1f}" for figure in figures)])
    names = [label.name for label in labels]
    print_table(["Recipe", "Steps", "Dice, raw", "Dice", "Worst scan", *names, "CPU minutes"], rows)


if __name__ == "__main__":
    main()
