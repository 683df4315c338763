"""Training steps per second, beside nnUNetv2_train's, with the same scans, spacing, network, patch and batch.

python benchmarks/training_speed.py [--device cpu|cuda] [--threads N] [--steps N]
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import msgspec

from dgtta.models.folder import read_description
from peers import NNUNET
from training_runs import ROOT, labelled_scans, print_table


def copy_two_cases(source, dataset):
    for path in (path for pair in labelled_scans(source)[0][:2] for path in pair):
        (dataset / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, dataset / path.parent.name / path.name)
    content = json.loads((source / "dataset.json").read_text()) | {"numTraining": 2}
    (dataset / "dataset.json").write_text(json.dumps(content))


def our_clocks(dataset, model, settings, device, threads):
    """The time at which `dgtta train` reports each step."""
    config = model.with_suffix(".toml")
    config.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items()))
    command = [sys.executable, "-m", "dgtta", "train", dataset, "-o", model, "--config", config, "--device", device]
    clocks, environment = {}, os.environ | {"OMP_NUM_THREADS": str(threads)}
    with subprocess.Popen([*command, "--progress", "json"], env=environment, stdout=subprocess.PIPE, text=True) as run:
        for line in run.stdout:
            if step := re.search(r"Step (\d+)", line):
                clocks.setdefault(int(step[1]), time.perf_counter())
    return [clocks[step] for step in range(1, settings["steps"] + 1)]


def their_clocks(folder, part, settings, device, threads):
    request = {
        "part": part,
        "batch": settings["batch"],
        "steps": settings["steps"],
        "device": device,
        "threads": threads,
    }
    (folder / "request.json").write_bytes(msgspec.json.encode(request))
    environment = {f"nnUNet_{name}": str(folder / name) for name in ("raw", "preprocessed", "results")}
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [NNUNET.program("python"), Path(__file__).with_name("training_speed_peer.py"), folder]
    done = subprocess.run(command, env=inherited | environment, capture_output=True, text=True, check=False)
    if not (folder / "clocks.json").exists():
        raise click.ClickException(f"nnU-Net failed:\n{done.stderr}")
    return json.loads((folder / "clocks.json").read_text())


@click.command(help=__doc__)
@click.option("--shared", type=click.Path(exists=True, path_type=Path), default=ROOT.parent / "shared")
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu")
@click.option("--threads", type=int, default=os.cpu_count())
@click.option("--steps", type=int, help="Timed steps, after a warm-up.  [default: 10 on a CPU, 200 on a GPU]")
@click.option("--patch", type=(int, int, int), default=(64, 96, 112))
@click.option("--batch", type=int, default=1)
def main(shared, device, threads, steps, patch, batch):
    NNUNET.build()
    warm_up, steps = (2, steps or 10) if device == "cpu" else (50, steps or 200)
    network = {"recipe": "plain", "spacing": (3, 3, 3), "patch": patch, "widths": (16, 32, 64, 128, 128)}
    settings = network | {"batch": batch, "steps": warm_up + steps, "reports": False}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        copy_two_cases(shared / "data/abdomen-ct", dataset := folder / "raw/Dataset001_Speed")
        ours = our_clocks(dataset, folder / "model", settings, device, threads)
        theirs = their_clocks(folder, read_description(folder / "model").parts[0], settings, device, threads)
    rates = [steps / (clocks[-1] - clocks[warm_up - 1]) for clocks in (ours, theirs)]
    rows = [["Steps per second", *(f"{rate:.3g}" for rate in rates), f"{rates[0] / rates[1]:.2f}x"]]
    print_table([f"{device}, {threads} threads, patch {patch}, batch {batch}", "dgtta", "nnU-Net", "Ratio"], rows)


if __name__ == "__main__":
    main()
