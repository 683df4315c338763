import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from dgtta.errors import DgttaError
from dgtta.training.api import train
from dgtta.training.settings import read_settings
from training.phantoms import FLAGS, interrupt, phantom, same_weights, save, tiny, weights

FROZEN = Path(__file__).with_name("frozen")
TWO_MODELS = {"loss": "domino++", "steps": 6, "validate_every": 2, "save_every": 0}
TWO_MODELS_FLAGS = [part for name, value in TWO_MODELS.items() for part in (f"--{name.replace('_', '-')}", str(value))]


@pytest.mark.parametrize("changes", [{}, {"norm": "batch", "keep": "best"}])
def test_a_run_cancelled_again_and_again_ends_as_an_unbroken_one(dataset, tmp_path, changes):
    settings = tiny(**TWO_MODELS, **changes)
    unbroken = train(dataset, tmp_path / "unbroken", settings=settings, device="cpu")
    model, options = tmp_path / "model", {"settings": settings, "device": "cpu", "resume": True}
    moments = ("Preparing", "Model 1 of 2, step 3", "Measuring", "Model 2 of 2, step 0", "Model 2 of 2, step 4")
    for stage in moments:
        interrupt(dataset, model, stage, **options)
    assert train(dataset, model, **options).history == unbroken.history
    assert same_weights(model, unbroken.model)


def test_kill_minus_nine_loses_nothing(dataset, tmp_path):
    unbroken = train(dataset, tmp_path / "unbroken", settings=tiny(**TWO_MODELS), device="cpu")
    model = tmp_path / "model"
    command = [sys.executable, "-m", "dgtta", "train", dataset, "-o", model, *FLAGS, *TWO_MODELS_FLAGS, "--resume"]
    # Each of these lines comes just before a checkpoint is written.
    for moment in ("Model 1 of 2, step 3", "Model 2 of 2, step 1"):
        with subprocess.Popen([*command, "--progress", "json"], stdout=subprocess.PIPE, text=True) as process:
            assert any(moment in line for line in process.stdout)
            process.kill()
    half_written = tmp_path / "model.training/.dgtta-partial-x"
    half_written.mkdir()
    train(dataset, model, settings=tiny(**TWO_MODELS), device="cpu", resume=True)
    assert same_weights(model, unbroken.model)
    assert not half_written.exists()


def test_resuming_a_finished_run_changes_nothing_and_restores_a_lost_model(dataset, tmp_path):
    model = train(dataset, tmp_path / "model", settings=tiny()).model
    written = (model / "model.json").stat().st_mtime_ns
    train(dataset, model, settings=tiny(), resume=True)
    assert (model / "model.json").stat().st_mtime_ns == written
    moved = model.rename(tmp_path / "moved")
    assert same_weights(train(dataset, model, settings=tiny(), resume=True).model, moved)


def test_resuming_does_not_replace_another_runs_model(dataset, tmp_path):
    interrupt(dataset, tmp_path / "model", "Step 2", settings=tiny())
    train(dataset, tmp_path / "other", settings=tiny(seed=1)).model.rename(tmp_path / "model")
    with pytest.raises(DgttaError, match="exists already"):
        train(dataset, tmp_path / "model", settings=tiny(), resume=True)


def test_changed_settings_data_or_hierarchy_are_named_and_a_moved_dataset_is_fine(dataset, tmp_path):
    model, groups = tmp_path / "model", tmp_path / "groups.toml"
    groups.write_text(text := '[a]\npenalty = 0.5\nmembers = ["liver", "kidney_right"]')
    first = {"loss": "domino", "hierarchy": str(groups)}
    interrupt(dataset, model, "Step 2", settings=tiny(**first))
    with pytest.raises(DgttaError, match="Pass --resume"):
        train(dataset, model, settings=tiny(**first))
    moved = shutil.copytree(dataset, tmp_path / "moved")
    save(dataset / "labelsTr/case1.nii.gz", phantom(7)[1])
    groups.write_text(text.replace("0.5", "0.6"))
    with pytest.raises(DgttaError, match="steps was 4 and is 5; the dataset changed; the hierarchy changed"):
        train(dataset, model, settings=tiny(**first, steps=5), resume=True, overwrite=True)
    groups.write_text(text)
    assert train(moved, model, settings=tiny(**first, save_every=7), resume=True).history[-1].step == 4


def test_a_damaged_pickled_or_newer_checkpoint_is_refused(dataset, tmp_path):
    interrupt(dataset, tmp_path / "model", "Step 2", settings=tiny())
    path = tmp_path / "model.training/checkpoint.safetensors"
    with safe_open(path, "pt") as file:
        newer = json.dumps(json.loads(file.metadata()["state"]) | {"format_version": 2})
    for spoil, message in (
        (lambda: path.write_bytes(path.read_bytes()[:-10]), "damaged"),
        (lambda: torch.save({"step": 2}, path), "damaged"),
        (lambda: save_file({"x": torch.ones(1)}, path, {"state": newer}), "format version 2"),
    ):
        spoil()
        with pytest.raises(DgttaError, match=message):
            train(dataset, tmp_path / "model", settings=tiny(), resume=True)


@pytest.mark.parametrize("frozen", sorted(FROZEN.glob("version-*")), ids=lambda path: path.name)
def test_checkpoints_of_earlier_releases_resume(frozen, tmp_path):
    """Each was cancelled one step before its end. Never write them anew: add a folder for a new version."""
    folder, notes = shutil.copytree(frozen, tmp_path / "run"), []
    before = load_file(frozen / "model.training/checkpoint.safetensors")
    settings = read_settings(folder / "settings.toml")
    trained = train(folder, folder / "model", settings=settings, resume=True, progress=lambda p: notes.append(p.note))
    assert any(note.startswith("Resuming after step 19") for note in notes)
    assert [entry.step for entry in trained.history] == [10, 20, 10, 20]
    moved = [(value - before[f"network.{key}"]).abs().max() for key, value in weights(trained.model).items()]
    assert 0 < max(moved) < 0.005


def torchrun(dataset, folder, **variables):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    script = Path(__file__).with_name("two_processes.py")
    variables |= {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    return subprocess.run(
        [*launcher, f"--master-port={port}", script, dataset, folder, *FLAGS, *TWO_MODELS_FLAGS, "--resume"],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_two_processes_under_torchrun_train_one_model_and_resume_to_the_same(dataset, tmp_path):
    done = torchrun(dataset, tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Saved") == 1
    assert len({(tmp_path / f"sum-{rank}").read_text() for rank in (0, 1)}) == 1
    alone = train(dataset, tmp_path / "alone", settings=tiny(**TWO_MODELS), device="cpu")
    assert not same_weights(tmp_path / "model", alone.model)
    with pytest.raises(DgttaError, match="the number of processes was 2 and is 1"):
        train(dataset, tmp_path / "model", settings=tiny(**TWO_MODELS), resume=True)
    (broken := tmp_path / "broken").mkdir()
    assert torchrun(dataset, broken, DIE_AT_STEP="9").returncode != 0
    assert "Resuming" in torchrun(dataset, broken).stderr
    assert same_weights(broken / "model", tmp_path / "model")


@pytest.mark.cuda
def test_a_run_resumes_on_the_gpu(dataset, tmp_path):
    options = {"settings": tiny(**TWO_MODELS), "device": "cuda", "resume": True}
    unbroken = train(dataset, tmp_path / "unbroken", **options)
    interrupt(dataset, tmp_path / "model", "Model 2 of 2, step 3", **options)
    resumed = train(dataset, tmp_path / "model", **options)
    assert resumed.history[-1].loss == pytest.approx(unbroken.history[-1].loss, rel=0.05)
