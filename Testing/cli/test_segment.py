import csv
import json
import signal
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

import dgtta
from dgtta.cli import main
from dgtta.imaging.write import write_map
from support import phantom, tiny_model

SEGMENT = [sys.executable, "-m", "dgtta", "segment"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dgtta.save_model(tiny_model(), tmp_path / "tiny")
    for seed in range(3):
        write_map(tmp_path / f"in/{seed}.nii.gz", phantom(seed=seed))


def run(line, **more):
    return CliRunner().invoke(main, ["segment", "--model", "tiny", *line.split()], catch_exceptions=False, **more)


def summary(path):
    with open(path, newline="", encoding="utf-8") as file:
        return [row["status"] for row in csv.DictReader(file)]


def test_one_scan(tmp_path):
    result = run("in/0.nii.gz -o x.seg.nrrd --adapt off --save volumes --structures blob_left --roi -20,0,0,20,60,60")
    assert result.exit_code == 0
    assert "blob_left" in result.output
    assert "blob_right" not in result.output
    assert (tmp_path / "x.volumes.csv").exists()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("missing.nii -o x.nii.gz", 1, "missing.nii does not exist"),
        ("in/0.nii.gz -o x.png", 1, "names no format"),
        ("in/0.nii.gz -o in/1.nii.gz", 1, "exists already"),
        ("in/0.nii.gz -o x.dcm", 1, "DICOM"),
        ("in/0.nii.gz in/1.nii.gz -o x.nii.gz", 2, "need a folder"),
        ("in/0.nii.gz -o x.nii.gz --steps -1", 2, "steps"),
        ("in/0.nii.gz -o x.nii.gz --save everything", 2, "everything"),
    ],
)
def test_failures_are_one_plain_message(line, status, message):
    result = run(line)
    assert result.exit_code == status
    assert message in result.output


def test_a_folder_ends_with_a_summary_and_a_true_status(tmp_path):
    (tmp_path / "in/1.nii.gz").write_bytes(b"")
    assert run("in -o out --adapt off").exit_code == 1
    assert summary("out/summary.csv") == ["done", "failed", "done"]
    write_map(tmp_path / "in/1.nii.gz", phantom())
    result = run("in -o out --adapt off")
    assert result.exit_code == 0
    assert "summary.csv" in result.output
    assert summary("out/summary.csv") == ["skipped", "done", "skipped"]


def test_a_run_that_is_refused_for_its_settings_leaves_the_summary(tmp_path):
    assert run("in -o out --adapt off").exit_code == 0
    earlier = (tmp_path / "out/summary.csv").read_bytes()
    result = run("in -o out --adapt off --seed 1")
    assert result.exit_code == 1
    assert "differed in: seed" in result.output
    assert (tmp_path / "out/summary.csv").read_bytes() == earlier


def test_adapting_once(tmp_path):
    assert run("in -o out --adapt-once scanner --steps 2").exit_code == 0
    record = json.loads((tmp_path / "out/2.json").read_text())
    assert (record["model"]["name"], record["adaptation"]["method"]) == ("scanner", "off")


def test_a_slurm_array_shares_the_scans_out():
    array = {"SLURM_ARRAY_TASK_COUNT": "2", "SLURM_ARRAY_TASK_MIN": "1", "SLURM_ARRAY_TASK_MAX": "2"}
    for task in "12":
        assert run("in -o out --adapt off", env=array | {"SLURM_ARRAY_TASK_ID": task}).exit_code == 0
    assert (summary("out/summary-0.csv"), summary("out/summary-1.csv")) == (["done", "done"], ["done"])


def test_an_array_task_that_is_given_one_scan_does_it():
    array = {"SLURM_ARRAY_TASK_COUNT": "10", "SLURM_ARRAY_TASK_ID": "3"}
    assert run("in/0.nii.gz -o out --adapt off", env=array).exit_code == 0
    assert summary("out/summary.csv") == ["done"]


def test_two_processes_under_torchrun_outlast_a_bad_scan(tmp_path):
    (tmp_path / "in/1.nii.gz").write_bytes(b"")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    line = f"{launcher} -m dgtta segment in -o out --model tiny --device cpu"
    done = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True, timeout=300)
    assert done.returncode == 1
    assert "Worker 2 of 2" in done.stdout
    assert summary("out/summary.csv") == ["done", "failed", "done"]


def started(line, stage):
    process = subprocess.Popen([*SEGMENT, *line.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert any(json.loads(text)["stage"] == stage for text in process.stdout)
    return process


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_is_clean(tmp_path):
    process = started("in/0.nii.gz -o out/x.nii.gz --model tiny --adapt paper --progress json", "Adapting")
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[1].strip() == "Cancelled."
    assert process.returncode == 130
    assert not list((tmp_path / "out").iterdir())


def test_a_killed_cohort_goes_on_where_it_was():
    options = "in -o out --adapt paper --steps 3 --members 1"
    process = started(f"{options} --model tiny --progress json", "Scan 3 of 3")
    process.kill()
    process.communicate()
    assert run(options).exit_code == 0
    assert summary("out/summary.csv")[0] == "skipped"
