"""nnU-Net's half of training_speed.py, run in its environment: plan, preprocess, then time nnUNetv2_train's steps."""

import json
import os
import sys
import time
from pathlib import Path


def preprocess(folder, request):
    from nnunetv2.experiment_planning import plan_and_preprocess_api as api

    api.extract_fingerprints([1], num_processes=1, verbose=False)
    api.plan_experiments([1])
    path = folder / "preprocessed/Dataset001_Speed/nnUNetPlans.json"
    plans, part = json.loads(path.read_text()), request["part"]
    configuration, network = plans["configurations"]["3d_fullres"], part["network"]
    configuration.update(spacing=part["preparation"]["spacing"], patch_size=part["patch"], batch_size=request["batch"])
    configuration["architecture"]["arch_kwargs"].update(
        n_stages=len(network["widths"]),
        features_per_stage=network["widths"],
        kernel_sizes=network["kernels"],
        strides=network["strides"],
        n_conv_per_stage=network["encoder_depths"],
        n_conv_per_stage_decoder=network["decoder_depths"],
    )
    path.write_text(json.dumps(plans))
    api.preprocess([1], configurations=["3d_fullres"], num_processes=[1])


def train(folder, request):
    import torch
    from nnunetv2.run.run_training import run_training_entry
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

    if request["threads"] == 1:  # One core has no room for augmentation workers. Otherwise they run as usual.
        os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112
    clocks, train_step = [], nnUNetTrainer.train_step

    def timed_step(trainer, batch):
        if request["device"] == "cpu":
            torch.set_num_threads(request["threads"])
        result = train_step(trainer, batch)
        clocks.append(time.perf_counter())
        if len(clocks) == request["steps"]:
            (folder / "clocks.json").write_text(json.dumps(clocks))
            sys.exit()
        return result

    nnUNetTrainer.train_step = timed_step
    sys.argv = ["nnUNetv2_train", "1", "3d_fullres", "all", "-device", request["device"]]
    run_training_entry()


if __name__ == "__main__":
    workspace = Path(sys.argv[1])
    wanted = json.loads((workspace / "request.json").read_text())
    preprocess(workspace, wanted)
    train(workspace, wanted)
