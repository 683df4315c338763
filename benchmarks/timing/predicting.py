"""The rows without adaptation, on the CPU."""

import math
import sys
from dataclasses import replace
from functools import cache

import click

from peers import NNUNET
from timing.table import Line, Run, Target

PLAIN = ("Dataset901_AbdomenCT", "nnUNetTrainerNoMirroring")
OFF = ("--adapt", "off", "--device", "cpu")


def _nnunet_predict(bench, scans, *options):
    bench.model(*PLAIN)
    arguments = ["-i", scans, "-o", bench.folder(), "-d", PLAIN[0], "-tr", PLAIN[1], "-c", "3d_fullres", "-f", 0]
    return bench.run(bench.ready(NNUNET).program("nnUNetv2_predict"), *arguments, "-device", "cpu", *options)


def _segment_as_nnunet(bench, scans, output):
    return bench.dgtta("segment", scans, "-o", output, "--model", bench.model(*PLAIN), "--no-postprocess", *OFF)


def predict(bench):
    scans, rounds = bench.scan.parent, 1 if bench.quick else 5
    turns = [
        (_segment_as_nnunet(bench, bench.scan, bench.folder() / "x.nii.gz"), _nnunet_predict(bench, scans))
        for _ in range(rounds)
    ]
    ours, theirs = (sorted(runs, key=lambda run: run.seconds)[rounds // 2] for runs in zip(*turns, strict=True))
    work = f"No adaptation, one MR, plain nnU-Net model, median of {rounds} in turns"
    yield Line(work, ours, "`nnUNetv2_predict`", theirs, Target(ratio=6))
    yield Line("The same", ours, "with `-npp 0 -nps 0`", _nnunet_predict(bench, scans, "-npp", 0, "-nps", 0))
    floor = bench.task("ours.floor", scan=bench.scan, model=bench.model(*PLAIN), adapt="off", postprocess=False)
    yield floor_line("The same, in process", floor.result)


def floor_line(work, result):
    return Line(work, Run(result["seconds"]), "its convolutions alone", Run(result["convolutions"]))


@cache
def _our_batch(bench):
    scans, output = bench.scans(2 if bench.quick else 20), bench.folder()
    return scans, output, _segment_as_nnunet(bench, scans, output)


def batch(bench):
    scans, _, ours = _our_batch(bench)
    work = f"No adaptation, {len(list(scans.iterdir()))} MRs in a batch"
    yield Line(work, ours, "`nnUNetv2_predict`", _nnunet_predict(bench, scans), Target(ratio=2.5))


def export(bench):
    grid = {"shape": [30, 64, 64] if bench.quick else [300, 512, 512], "spacing": [1.0, 0.7, 0.7]}
    ours, description = bench.inside("ours.export", classes=105, **grid), bench.shared / "models/ts104-description"
    # All 105 classes would take nnU-Net minutes and tens of GiB. It resamples them one by one.
    few = bench.inside("nnunet.export", bench.ready(NNUNET), description=description, classes=4, **grid)
    theirs = Run(few.seconds * 105 / 4, extrapolated=True)
    work = f"105 classes from 1.5 mm onto {_sides(grid['shape'][::-1])}, in process, with the logits in memory"
    yield Line(work, ours, "nnU-Net's export, from 4 classes", theirs, Target(ratio=10, gib=3))


def scale(bench):
    large = [108, 108, 54] if bench.quick else [512, 512, 252]
    small = [round(side / 10 ** (1 / 3)) for side in large]
    model = bench.model(*PLAIN) if bench.quick else "abdomen"
    ours, smaller = (
        bench.dgtta(
            "segment", bench.ct(shape) / "scan.nii.gz", "-o", bench.folder() / "x.nii.gz", "--model", model, *OFF
        )
        for shape in (large, small)
    )
    target = Target(gib=2.5, holds={"at most 3x the time": ours.seconds <= 3 * smaller.seconds})
    yield Line(f"No adaptation, a CT at {_sides(large)}", ours, f"ourselves at {_sides(small)}", smaller, target)


def evaluate(bench):
    predictions = bench.folder()
    for path in _our_batch(bench)[1].glob("*.nii.gz"):
        if not path.name.startswith("again_"):
            (predictions / path.name).symlink_to(path)
    folders = {"predictions": predictions, "dataset": bench.dataset}
    bench.run(sys.executable, "-c", "import monai")  # to have it compiled and cached, as we are
    ours = bench.dgtta("evaluate", *folders.values(), "--metrics", "dice,hd95")
    inside, theirs = (
        bench.task("scoring.ours", **folders),
        bench.task("scoring.monai", model=bench.model(*PLAIN), **folders),
    )
    for key, pair in inside.result["scores"].items():
        if not all(math.isclose(a, b, abs_tol=1e-3) for a, b in zip(pair, theirs.result["scores"][key], strict=True)):
            raise click.ClickException(f"MONAI scores {key} {theirs.result['scores'][key]}, and we {pair}.")
    work = f"`dgtta evaluate`, Dice and HD95, {len(list(predictions.iterdir()))} MRs"
    yield Line(work, ours, "MONAI's metrics", theirs, Target(ratio=2))
    inside, theirs = (replace(run, seconds=run.result["seconds"]) for run in (inside, theirs))
    yield Line("The same, in process", inside, "MONAI's metrics", theirs, Target(ratio=2))


def _sides(shape):
    return " x ".join(map(str, shape))
