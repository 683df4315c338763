"""Starts and measures processes.

This process imports nothing heavy, because on Linux a child's peak memory starts from its parent's.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import click

from peers import DG_TTA, NNUNET
from timing.table import Run

BENCHMARKS = Path(__file__).resolve().parents[1]
_RSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Bench:
    """One run's scratch folder and inputs. Every process gets all the cores, and may keep its bytecode.

    Attributes:
        quick: Whether inputs and models are shrunk, to check that the rows run.
    """

    def __init__(self, shared, scratch, *, quick):
        self.shared, self.scratch, self.quick = shared, scratch, quick
        self.cores = 1 if quick else os.cpu_count()
        self.environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
        self.environment |= {f"{library}_NUM_THREADS": str(self.cores) for library in ("OMP", "MKL", "OPENBLAS")}
        for name in ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results", "DG_TTA_ROOT"):
            (scratch / name).mkdir()
            self.environment[name] = str(scratch / name)
        self._made = {}

    def run(self, *command, environment=None):
        """Time a command. Its output is the result."""
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            start = time.perf_counter()
            variables = self.environment | (environment or {})
            child = subprocess.Popen(list(map(str, command)), cwd=BENCHMARKS, env=variables, stdout=log, stderr=log)
            _, status, usage = os.wait4(child.pid, 0)
            seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
            log.seek(0)
            output = log.read()
        if child.returncode:
            raise click.ClickException(f"{' '.join(child.args)} ended with {child.returncode}:\n{output[-3000:]}")
        return Run(seconds, usage.ru_maxrss * _RSS_BYTES / 2**30, result=output)

    def dgtta(self, *arguments):
        self.once("ours.warm_up")
        return self.run(sys.executable, "-m", "dgtta", *arguments)

    def task(self, name, peer=None, /, **arguments):
        """Time a function of `timing.tasks`, with its imports, in our environment or the peer's."""
        python, result = peer.program("python") if peer else sys.executable, self.folder() / "result.json"
        # dg-tta's nnU-Net predates torch's safe loading.
        environment = {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"} if peer is DG_TTA else {}
        command = [python, "-m", "timing.tasks", name, json.dumps(arguments, default=str), result]
        return replace(self.run(*command, environment=environment), result=json.loads(result.read_text()))

    def inside(self, name, peer=None, /, **arguments):
        """A task that returns the seconds of its work alone."""
        run = self.task(name, peer, **arguments)
        return replace(run, seconds=run.result)

    def once(self, name, peer=None, /, **arguments):
        """The result of a task that need not be repeated."""
        key = repr((name, peer, arguments))
        if key not in self._made:
            self._made[key] = self.task(name, peer, **arguments).result
        return self._made[key]

    def ready(self, peer):
        """The peer, installed and with its modules compiled and in the file cache."""
        peer.build()
        self.once("nnunet.warm_up" if peer is NNUNET else "dg_tta.warm_up", peer)
        return peer

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def scans(self, count):
        """A folder of that many abdominal MRs under nnU-Net's names, repeating the ten that there are."""
        sources, folder = sorted(self.dataset.glob("imagesTr/*.nii.gz")), self.folder()
        for index in range(count):
            source = sources[index % len(sources)]
            shutil.copyfile(source, folder / ("again_" * (index // len(sources)) + source.name))
        return folder

    @property
    def dataset(self):
        return self.shared / "data/abdomen-mr"

    @cached_property
    def scan(self):
        return next(self.scans(1).iterdir())

    def ct(self, shape):
        """The folder with the sample CT and its labels, resampled to the shape."""
        folder = self.scratch / "x".join(map(str, shape))
        self.once("inputs.resample_ct", samples=self.shared / "data/samples", shape=shape, folder=folder)
        return folder

    def model(self, dataset, trainer):
        """One of the shared nnU-Net models, copied to where the peers look for it."""
        name = f"{dataset}/{trainer}__nnUNetPlans__3d_fullres"
        folder = self.scratch / "nnUNet_results" / name
        if not folder.exists():
            shutil.copytree(self.shared / "models" / name, folder, copy_function=shutil.copyfile)
            self.shrink(folder)
        return folder

    def shrink(self, model):
        if self.quick:
            plans = json.loads((model / "plans.json").read_text())
            plans["configurations"]["3d_fullres"] |= {"patch_size": [32, 32, 32], "spacing": [12, 12, 12]}
            (model / "plans.json").write_text(json.dumps(plans))
