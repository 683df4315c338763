"""Dice before and after adaptation, for each model and method, as Markdown tables.

Finished runs are kept in --out, so the command can be stopped and run again. The tables show all that is there.
"""

import json
import time
from itertools import product

import click
import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr

import dgtta
from dgtta.evaluation.cases import score_case
from dgtta.imaging.read import read_label_map
from dgtta.imaging.volume import Volume, onto_grid
from dgtta.samples import SAMPLE_MR, SAMPLE_MR_LABELS
from training_runs import folder_options, labelled_scans, print_table

TRAINERS = {"plain": "NoMirroring", "batch-norm": "BN", "gin": "_GIN", "ssc": "_MIND", "gin-ssc": "_GIN_MIND"}
SAMPLE_ORGANS = (1, 2, 3, 6, 7, 8, 9, 11)
SHORT = {"patches": 1, "members": 1}
METHODS = {
    "off": {"adapt": "off"},
    "auto": {"adapt": "auto"},
    "auto-no-steps": {"adapt": "auto", "steps": 0},
    "statistics": {"adapt": "statistics"},
    **{name: {"adapt": name} for name in ("tent", "adami", "paper")},
    **{f"{name}-short": {"adapt": name, **SHORT} for name in ("tent", "adami", "paper")},
}
SETS = ("tuning", "held-out", "sample", "brain", "brain-noisy", "brain-rotated")
GROUPS = {name: [name] for name in SETS[:2]} | {"both halves": SETS[:2]} | {name: [name] for name in SETS[2:]}
MODELS = [*TRAINERS, "abdomen", "head"]


def scans_of(name, shared):
    """The (scan, reference) paths of a set, and the labels to score."""
    if name == "sample":
        labels = dgtta.load_model("abdomen").description.labels
        return [(SAMPLE_MR, SAMPLE_MR_LABELS)], [label for label in labels if label.value in SAMPLE_ORGANS]
    if name.startswith("brain"):
        pairs, labels = labelled_scans(shared / "data/brain-t1")
        return pairs, [label for label in labels if label.name.endswith("matter")]
    pairs, labels = labelled_scans(shared / "data/abdomen-mr")
    return pairs[name == "held-out" :: 2], labels


def shifted(name, scan, reference):
    """DOMINO++'s test shifts: noise of variance 0.01 on a range of 1, or the patient turned by 25 degrees."""
    if name == "brain-noisy":
        noise = np.random.default_rng(0).normal(0, 0.1 * np.quantile(scan.array, 0.999), scan.shape)
        return scan.with_array((scan.array + noise).astype(np.float32)), reference
    if name == "brain-rotated":
        motion, centre = np.eye(4), (scan.affine @ [*np.divide(scan.shape, 2), 1])[:3]
        motion[:3, :3] = Rotation.from_rotvec(np.radians(25) * np.ones(3) / 3**0.5).as_matrix()
        motion[:3, 3] = centre - motion[:3, :3] @ centre
        moved = (Volume(volume.array, motion @ scan.affine) for volume in (scan, reference))
        return tuple(
            onto_grid(volume, scan, nearest=nearest) for volume, nearest in zip(moved, (False, True), strict=True)
        )
    return scan, reference


def measure(model, method, scan, reference, labels):
    started = time.process_time()
    result = dgtta.segment(scan, model=model, settings=dgtta.Settings(save=("before",), **METHODS[method]))
    seconds, names = time.process_time() - started, [label.name for label in labels]
    before, after = (
        {
            s.structure: 100 * s.metrics["dice"]
            for s in score_case(x, result.labels, reference, labels, structures=names, metrics=["dice"])
        }
        for x in (result.before, result.segmentation)
    )
    return {
        "before": before,
        "after": after,
        "confidence": {structure.name: structure.confidence for structure in result.record.structures},
        "cpu_seconds": seconds,
        "curve": [point.score for point in result.record.adaptation.curve],
    }


def mean_dice(run, when):
    return np.mean(list(run[when].values()))


def of(runs, model, method, sets):
    return [run for run in runs if (run["model"], run["method"]) == (model, method) and run["set"] in sets]


def summary(runs):
    before, after = (np.array([mean_dice(run, when) for run in runs]) for when in ("before", "after"))
    count, seconds = sum({run["set"]: run["of"] for run in runs}.values()), [run["cpu_seconds"] for run in runs]
    figures = [f"{before.mean():.1f}", f"{after.mean():.1f}", f"{(after - before).min():+.1f}"]
    return [f"{len(runs)} of {count}", *figures, f"{np.mean(seconds):.0f}"]


def method_rows(runs):
    """Every method that was run, and beside each other method what `auto` scored on the same scans."""
    for model, method, (name, sets) in product(MODELS, METHODS, GROUPS.items()):
        mine = of(runs, model, method, sets)
        if {run["set"] for run in mine} == set(sets):
            auto = {(run["set"], run["scan"]): mean_dice(run, "after") for run in of(runs, model, "auto", sets)}
            beside = np.mean([auto.get((run["set"], run["scan"]), np.nan) for run in mine])
            yield [model, method, name, *summary(mine), "" if method == "auto" or np.isnan(beside) else f"{beside:.1f}"]


def confidence_rows(runs):
    for sets in (["tuning"], ["held-out"], ["tuning", "held-out"], ["tuning", "held-out", "sample"]):
        chosen = [run for run in runs if run["method"] == "auto" and run["set"] in sets]
        if pairs := [(run["confidence"].get(name, 0), dice) for run in chosen for name, dice in run["after"].items()]:
            yield [", ".join(sets), str(len(pairs)), f"{spearmanr(*zip(*pairs, strict=True))[0]:.2f}"]


def structure_rows(runs):
    """For the embedded models' cards."""
    for model, sets in (("abdomen", GROUPS["both halves"]), ("head", ["brain"])):
        mine = of(runs, model, "auto", sets)
        for name in mine[0]["after"] if mine else []:
            yield [model, name, *(f"{np.mean([run[when][name] for run in mine]):.1f}" for when in ("before", "after"))]


def report(runs):
    header = ["Model", "Method", "Set", "Scans", "Before", "After", "Worst change", "CPU s", "`auto` on these"]
    print_table(header, method_rows(runs))
    click.echo()
    print_table(["Sets", "Organs", "Spearman of confidence against Dice"], confidence_rows(runs))
    click.echo()
    print_table(["Model", "Structure", "Before", "After"], structure_rows(runs))


@click.command(help=__doc__)
@folder_options
@click.option("--models", default=",".join(MODELS), show_default=True)
@click.option("--methods", default="auto", show_default=True, help=f"Of {', '.join(METHODS)}; none to only print.")
@click.option("--sets", default=",".join(SETS), show_default=True)
@click.option("--most", type=int, help="Only the first scans of each set.")
def main(shared, out, models, methods, sets, most):
    folder = out / "adaptation"
    folder.mkdir(parents=True, exist_ok=True)
    for scans, name, method in product(*(filter(None, text.split(",")) for text in (sets, models, methods))):
        if method == "none" or scans.startswith("brain") != (name == "head"):
            continue
        trainer = f"nnUNetTrainer{TRAINERS.get(name)}__nnUNetPlans__3d_fullres"
        model = dgtta.load_model(shared / "models/Dataset901_AbdomenCT" / trainer if name in TRAINERS else name)
        pairs, labels = scans_of(scans, shared)
        for number, (scan, reference) in enumerate(pairs[:most]):
            file = folder / f"{name}.{method}.{scans}.{number}.json"
            if not file.exists():
                run = measure(
                    model, method, *shifted(scans, dgtta.read_volume(scan), read_label_map(reference)[0]), labels
                )
                file.write_text(
                    json.dumps({"model": name, "method": method, "set": scans, "scan": number, "of": len(pairs), **run})
                )
                click.echo(f"{file.stem}: {mean_dice(run, 'before'):.1f} to {mean_dice(run, 'after'):.1f}", err=True)
    report([json.loads(file.read_text()) for file in sorted(folder.glob("*.json"))])


if __name__ == "__main__":
    main()
