import json
import subprocess
import sys
import zipfile

import pytest

from dgtta.errors import DgttaError
from dgtta.models.folder import save_model
from dgtta.models.store import list_models, load_model, store_folder
from models import tiny
from support import tiny_model


@pytest.fixture
def results(tmp_path):
    return tiny.results(tmp_path / "My results")


def test_import_list_info_remove(models, results):
    assert "My-results is ready" in models("import", results).output
    listed = {model["name"]: model for model in json.loads(models("list", "--json").stdout)}
    assert listed["My-results"] == json.loads(models("info", "My-results", "--json").stdout)
    assert listed["My-results"]["structures"] == ["liver", "spleen"]
    states = [(listed[name]["origin"], listed[name]["available"]) for name in ("head", "My-results", "ts104-gin")]
    assert states == [("embedded", True), ("installed", True), ("catalogue", False)]
    assert models("remove", "My-results").exit_code == 0
    assert not list(store_folder().iterdir())
    assert (results / "plans.json").exists()


def test_info_reads_a_foreign_path_and_a_catalogue_entry(models, results):
    assert "spacing 4 x 3 x 2 mm" in models("info", results).output
    assert "not yet been run with its real weights" in models("info", "mrsegmentator").output


def test_listing_imports_no_torch():
    code = (
        "import sys; from dgtta.cli import main\n"
        "for arguments in (['list'], ['info', 'abdomen'], ['info', 'ts104-gin']):\n"
        "    main(['models', *arguments], standalone_mode=False)\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_nothing_is_replaced_unasked(models, results, tmp_path):
    models("import", results, "--name", "mine")
    other = tiny.results(tmp_path / "other", names=["aorta"])
    assert "--overwrite" in models("import", other, "--name", "mine").output
    assert len(load_model("mine").description.labels) == 2
    models("import", other, "--name", "mine", "--overwrite")
    assert len(load_model("mine").description.labels) == 1


def test_a_folder_that_is_no_model_is_never_replaced_or_removed(models, results):
    (store_folder() / "scans").mkdir()
    assert models("import", results, "--name", "scans", "--overwrite").exit_code == 1
    assert models("remove", "scans").exit_code == 1
    assert (store_folder() / "scans").is_dir()


@pytest.mark.parametrize("name", ["abdomen", "..", "../up", "a/b", ".downloads"])
def test_names_that_are_not_the_users_to_take(models, results, name):
    assert models("import", results, "--name", name, "--overwrite").exit_code == 1
    assert models("remove", name).exit_code == 1
    assert not list(store_folder().iterdir())


def test_a_cancelled_import_leaves_nothing(models, results, tmp_path):
    (tmp_path / "stop").touch()
    assert models("import", results, "--cancel-file", tmp_path / "stop").exit_code == 130
    assert not list(store_folder().iterdir())


def test_a_damaged_model_is_listed_as_such_and_can_be_removed(models, results):
    models("import", results, "--name", "mine")
    (store_folder() / "mine" / "model.json").write_text("{")
    (mine,) = (model for model in list_models() if model["name"] == "mine")
    assert not mine["available"] and "model.json" in mine["summary"]
    assert models("remove", "mine").exit_code == 0


def test_unknown_and_uninstalled_names_say_what_to_do():
    with pytest.raises(DgttaError, match="ready: abdomen, head"):
        load_model("abdomn")
    with pytest.raises(DgttaError, match="dgtta models download ts104-gin"):
        load_model("ts104-gin")


def test_a_name_that_is_also_a_model_here_is_not_guessed_at(results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "head").mkdir()
    assert load_model("head").description.name == "head"
    save_model(load_model(results), tmp_path / "head")
    with pytest.raises(DgttaError, match=r"Give \./head"):
        load_model("head")
    assert load_model("./head").description.name == "Dataset001_Tiny"


@pytest.mark.parametrize("ours", [False, True])
def test_a_zipped_model_opens(results, tmp_path, ours):
    if ours:
        save_model(load_model(results), tmp_path / "wrapper" / "model")
    archive = tiny.zipped(tmp_path / "wrapper" if ours else results, tmp_path / "model.zip")
    assert load_model(archive).description == load_model(results).description


@pytest.mark.parametrize("member", ["../escaped", "a/../../escaped", "/escaped", r"..\escaped", "C:/escaped"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, member):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr(member, "text")
    with pytest.raises(DgttaError, match="outside its folder"):
        load_model(tmp_path / "model.zip")


def test_faults_in_an_archive_name_the_archive(results, tmp_path):
    (results / "plans.json").write_text("[]")
    archive = tiny.zipped(results, tmp_path / "model.zip")
    with pytest.raises(DgttaError, match=r"model\.zip.plans\.json"):
        load_model(archive)
    archive.write_bytes(archive.read_bytes()[:500])
    with pytest.raises(DgttaError, match=r"model\.zip is no whole zip file"):
        load_model(archive)


def test_a_model_imported_from_the_current_folder_goes_by_its_name_until_the_two_differ(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(tiny_model(), tmp_path / "tiny")
    models("import", "tiny")
    assert load_model("tiny").fingerprint == load_model("./tiny").fingerprint
    save_model(tiny_model(seed=1), tmp_path / "tiny")
    with pytest.raises(DgttaError, match="both a model's name and a model in the current folder"):
        load_model("tiny")
