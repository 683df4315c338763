"""dgtta train"""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any, get_args

import click

from dgtta.cli.arguments import PATH
from dgtta.cli.display import progress_options, say, show_progress
from dgtta.training.settings import LossName, PenaltyName, RecipeName, make_settings, read_settings


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    """Numbers between commas. For a triple, one number stands for all three."""
    if text is None:
        return None
    kind = float if parameter.name == "spacing" else int
    try:
        numbers = [kind(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not of the form {parameter.metavar}.") from None
    return numbers * 3 if len(numbers) == 1 and parameter.name != "widths" else numbers


@click.command("train")
@click.argument("dataset", type=PATH)
@click.option("-o", "--output", metavar="MODEL", type=PATH, required=True, help="Logs go to MODEL.training.")
@click.option("--config", type=PATH, help="A TOML file of settings, such as those in recipes/. Flags override it.")
@click.option("--label-maps", type=PATH, help="A folder of further label maps that have no image.")
@click.option("--extra", metavar="SCAN LABELS", type=(PATH, PATH), multiple=True, help="A further labelled scan.")
@click.option("--channel", type=int, help="Which channel of the dataset to train on, from 0.")
@click.option("--init", metavar="MODEL", help="A model to fine-tune, by name or path. Labels may be new to it.")
@click.option("--recipe", type=click.Choice(get_args(RecipeName)), help="How to generalise.  [default: strong]")
@click.option("--mirror", is_flag=True, default=None, help="Also train on left-right flips. Refused for sided labels.")
@click.option("--loss", type=click.Choice(get_args(LossName)), help="[default: dice-ce]")
@click.option("--penalty", type=click.Choice(get_args(PenaltyName)), help="Where DOMINO's matrix comes from.")
@click.option("--hierarchy", metavar="head|abdomen|FILE", help="Groups of similar labels.  [default: both built in]")
@click.option("--network", type=click.Choice(["unet", "unetr"]), help="[default: unet]")
@click.option("--norm", type=click.Choice(["instance", "batch"]), help="The U-Net's.  [default: instance]")
@click.option("--widths", metavar="N,N,...", callback=_numbers, help="The U-Net's channels by stage.")
@click.option("--spacing", metavar="MM|S,A,R", callback=_numbers, help="[default: planned]")
@click.option("--patch", metavar="N|S,A,R", callback=_numbers, help="In voxels.  [default: planned]")
@click.option("--batch", type=int, help="Patches per step and process.  [default: 1]")
@click.option("--memory-gb", type=float, help="The memory to plan for.  [default: the device's]")
@click.option("--steps", type=int, help="[default: 7000; UNETR 25000; with --init 2000]")
@click.option("--learning-rate", type=float, help="[default: 2e-3; UNETR 1e-4; with --init 5e-4]")
@click.option("--validation", type=int, help="How many cases to hold out.  [default: a fifth, at most 10]")
@click.option("--validate-every", metavar="STEPS", type=int, help="[default: 500]")
@click.option("--save-every", metavar="SECONDS", type=float, help="Between checkpoints.  [default: 120]")
@click.option("--reports/--no-reports", default=None, help="Pictures and TensorBoard logs.  [default: reports]")
@click.option("--seed", type=int, help="[default: 0]")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda", "mps"]), default="auto", show_default=True)
@click.option("--resume", is_flag=True, help="Go on from the checkpoint, or start if there is none.")
@click.option("--overwrite", is_flag=True, help="Replace an existing model and, without --resume, its checkpoint.")
@progress_options
def command(dataset: Path, output: Path, config: Path | None, **options: Any) -> None:
    """Train a model on labelled scans, or on label maps alone.

    DATASET is an nnU-Net raw or Decathlon dataset, a folder with images/ and labels/, or a folder of label maps.
    """
    arguments = {name: options.pop(name) for name in ("label_maps", "extra", "init", "device", "resume", "overwrite")}
    flags = {name: value for name, value in options.items() if value is not None}
    settings = read_settings(config, **flags) if config else make_settings(flags)

    from dgtta.training.api import train

    speaks = os.environ.get("RANK", "0") == "0"  # one voice under torchrun
    with show_progress() if speaks else nullcontext() as progress:
        trained = train(dataset, output, settings=settings, progress=progress, **arguments)
    if speaks:
        scores = [entry for entry in trained.history if entry.stage == trained.history[-1].stage]
        before = f" ({scores[0].mean_dice:.3f} before fine-tuning)" if scores[0].step == 0 else ""
        say(f"Mean Dice in the last validation: {scores[-1].mean_dice:.3f}{before}. Logs: {trained.logs}")
        say(f"Saved {trained.model}. Give it to `dgtta segment --model`, or install it with `dgtta models import`.")
