"""Run under torchrun: `dgtta train DATASET -o FOLDER/model FLAGS`, noting what weights each process ends with."""

import os
import sys
from itertools import count
from pathlib import Path

from dgtta.cli import run
from dgtta.training.loop import Run

dataset, folder, *flags = sys.argv[1:]
train, step, steps = Run.train, Run._step, count(1)


def watched(*arguments):
    network = train(*arguments)
    total = sum(parameter.double().sum().item() for parameter in network.parameters())
    Path(folder, f"sum-{os.environ['RANK']}").write_text(repr(total))
    return network


def mortal(*arguments):
    if str(next(steps)) == os.environ.get("DIE_AT_STEP") and os.environ["RANK"] == "1":
        os._exit(9)
    step(*arguments)


Run.train, Run._step = watched, mortal
sys.argv[1:] = ["train", dataset, "-o", str(Path(folder, "model")), *flags]
run()
