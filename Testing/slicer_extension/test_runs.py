"""The real button, a real child process and the real models."""

import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import qt
import slicer

from dgtta.models.catalogue import catalogue
from DGTTASlicer import DGTTASlicerLogic, Failure
from DGTTASlicerLib import models, paths
from DGTTASlicerLib.child import runDgtta
from DGTTASlicerLib.jobs import finish
from DGTTASlicerLib.result import Result
from models.test_catalogue import publish
from slicer_host import scenes
from slicer_host.scenes import choose, click_and_wait, least_dice
from support import ROOT

TERMINOLOGY = "Segmentation category and type - DICOM master list"


def processes_working_in(folder):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if str(folder).encode() in path.read_bytes():
                found.append(path.parent.name)
        except OSError:
            continue
    return found


def start_and_wait_for_the_child(panel, started):
    panel.ui.runButton.click()
    slicer.app.wait_until(lambda: scenes.workspaces() and started())
    (folder,) = scenes.workspaces()
    slicer.app.wait_until(lambda: processes_working_in(folder), seconds=20)  # its command line is empty at first
    assert (folder / "scan.nrrd").exists()
    return folder


def assert_nothing_left(panel, folder):
    slicer.app.wait_until(lambda: not processes_working_in(folder), seconds=20)
    assert not scenes.workspaces() and not panel.runner.busy and not panel.ui.progressArea.visible
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_one_click_adapts_and_segments_the_sample(panel, sample):
    ui, voxels, changed = panel.ui, slicer.util.arrayFromVolume(sample).copy(), sample.GetImageData().GetMTime()
    said = set()
    ui.runButton.click()
    assert ui.cancelButton.visible and not ui.inputsSection.enabled
    slicer.app.wait_until(lambda: said.add(ui.progressLabel.text) or not panel.runner.busy)

    assert ui.messageLabel.text == ""
    result = Result(sample, "abdomen")
    assert least_dice(result.segmentation, sample) > 0.75
    assert any("Adapting" in text and " left" in text and " on " in text for text in said)
    assert np.array_equal(slicer.util.arrayFromVolume(sample), voxels) and sample.GetImageData().GetMTime() == changed
    assert not scenes.workspaces()

    kidney = result.segmentation.GetSegmentation().GetSegment("DGTTA_3")
    category, kind, side = (part.split("^") for part in kidney.GetTerminology().split("~")[1:4])
    assert (kidney.GetName(), kind[2], side[2]) == ("Left kidney", "Kidney", "Left")
    known = slicer.modules.terminologies.logic().FindTerminologyNames(
        *category[:2], *kind[:2], *side[:2], [TERMINOLOGY]
    )
    assert TERMINOLOGY in known
    assert result.segmentation.GetDisplayVisibility() and not result.before.GetDisplayVisibility()
    assert ui.resultTable.rowCount == result.table.GetNumberOfRows() >= 8
    assert ui.beforeButton.visible and ui.plotButton.enabled and result.chart.GetNumberOfPlotSeriesNodes() > 0


def test_an_oblique_volume_is_segmented_as_its_transform_shows_it(panel, sample):
    """The volume's own geometry is turned and mirrored, and its parent transform puts that right."""
    wrong = scenes.rigid(130, (1, 2, 3), (40, -70, 10))
    wrong.Scale(-1, 1, 1)
    sample.ApplyTransformMatrix(wrong.GetMatrix())
    wrong.Inverse()
    wrong.PostMultiply()
    wrong.RotateZ(8)
    parent = scenes.put_under(sample, wrong)
    choose(panel.ui.methodBox, "off")
    click_and_wait(panel, panel.ui.runButton)
    node = Result(sample, "abdomen").segmentation
    assert node.GetParentTransformNode() is parent
    assert least_dice(node, sample) > 0.7


def test_a_second_run_in_a_region_keeps_the_edited_segment(panel, sample):
    node = DGTTASlicerLogic().segment(sample, method="off", structures=("spleen", "liver")).segmentation
    assert node.GetSegmentation().GetSegmentIDs() == ("DGTTA_1", "DGTTA_6")
    node.GetSegmentation().GetSegment("DGTTA_1").SetName("Spleen, checked")
    spleen, liver = scenes.mask(node, 1, sample), scenes.mask(node, 6, sample)

    panel.ui.newRoiButton.click()
    nodes = scenes.node_ids()
    choose(panel.ui.methodBox, "off")
    click_and_wait(panel, panel.ui.runButton)
    assert scenes.node_ids() == nodes
    assert np.array_equal(scenes.mask(node, 1, sample), spleen)
    within = scenes.mask(node, 6, sample)
    assert 0 < within.sum() < liver.sum() and not within[[0, -1]].any()
    assert "edited" in panel.ui.resultTable.item(0, 4).text()


def test_a_sequence_is_segmented_frame_by_frame(panel, sample):
    voxels = slicer.util.arrayFromVolume(sample)
    browser, proxy = scenes.as_sequence([voxels, np.roll(voxels, 4, axis=2)], sample)
    panel.ui.volumeSelector.setCurrentNode(proxy)
    assert panel.ui.framesBox.visible
    panel.ui.framesBox.currentIndex = 1
    choose(panel.ui.methodBox, "off")
    click_and_wait(panel, panel.ui.runButton)
    assert panel.ui.progressLabel.text.startswith("Frame 2 of 2")
    liver = scenes.sample_labels() == 6
    for item, shift in enumerate((0, 4)):
        browser.SetSelectedItemNumber(item)
        found = scenes.mask(Result(proxy, "abdomen").segmentation, 6, proxy)
        assert max((0, 4), key=lambda by, found=found: scenes.dice(found, np.roll(liver, by, axis=2))) == shift


def test_cancel_ends_the_child(panel, sample):
    folder = start_and_wait_for_the_child(panel, lambda: panel.ui.progressBar.value > 0)
    panel.ui.cancelButton.click()
    assert_nothing_left(panel, folder)
    assert panel.ui.messageLabel.text == "Cancelled." and panel.ui.runButton.enabled


@pytest.mark.parametrize("event", ["volume removed", "scene closed", "module unloaded"])
def test_a_run_ends_with_its_volume_or_module(scene, panel, sample, event):
    folder = start_and_wait_for_the_child(panel, lambda: True)
    actions = {"volume removed": lambda: scene.RemoveNode(sample), "scene closed": scene.Clear}
    actions.get(event, panel.cleanup)()
    slicer.app.wait_until(lambda: not panel.runner.busy)
    assert_nothing_left(panel, folder)


def test_a_failure_names_its_cause_and_leaves_the_scene(panel):
    slicer.util.addVolumeFromArray(np.zeros((20, 20, 20), np.int16), name="Blank scan")
    nodes = scenes.node_ids()
    click_and_wait(panel, panel.ui.runButton)
    cause, remedy = panel.ui.messageLabel.text.split("\n")
    assert cause.startswith("Blank scan is blank") and remedy
    assert [id for id in scenes.node_ids() if "ScriptedModule" not in id] == [
        id for id in nodes if "ScriptedModule" not in id
    ]
    assert not scenes.workspaces()


def test_a_script_gets_the_failure_as_an_exception(sample):
    with pytest.raises(Failure, match="sideways"):
        DGTTASlicerLogic().segment(sample, method="sideways")


def test_a_model_is_added_and_removed(panel, tmp_path, monkeypatch):
    folder = shutil.copytree(paths.CORE / "dgtta/models/embedded/head", tmp_path / "Kopf ö")
    description = folder / "model.json"
    description.write_text(description.read_text().replace('"name": "head"', '"name": "mine"'))
    monkeypatch.setattr(qt.QFileDialog, "getExistingDirectory", lambda parent, title: str(folder), raising=False)
    ui = panel.ui
    panel.modelActions.addMenu.actions()[0].trigger()
    slicer.app.wait_until(lambda: not panel.runner.busy)
    assert ui.modelBox.currentText.endswith("(installed)"), ui.messageLabel.text
    assert ui.structureList.count > 3 and ui.removeModelButton.visible
    added = ui.modelBox.currentData
    click_and_wait(panel, ui.removeModelButton)
    assert ui.modelBox.findData(added) == -1 and panel.options().model == "abdomen" and description.exists()


def test_a_model_is_added_from_a_zip_file(panel, tmp_path, monkeypatch):
    shutil.unpack_archive(ROOT / "Testing/models/fixtures/nnunet_trained.zip", tmp_path)
    archive = Path(shutil.make_archive(tmp_path / "Modell ö", "zip", tmp_path, "Dataset003_residual"))
    answers = iter(["", str(archive)])
    monkeypatch.setattr(qt.QFileDialog, "getOpenFileName", lambda parent, title: next(answers), raising=False)
    (entry,) = (action for action in panel.modelActions.addMenu.actions() if "zip or checkpoint" in action.text)
    entry.trigger()
    assert not panel.runner.busy
    entry.trigger()
    slicer.app.wait_until(lambda: not panel.runner.busy)
    assert panel.ui.modelBox.currentText.endswith("(installed)"), panel.ui.messageLabel.text
    assert panel.ui.structureList.count > 0 and archive.exists() and not scenes.workspaces()


@pytest.mark.parametrize("button", ["downloadModelButton", "offlineModelButton"])
def test_a_catalogue_model_is_installed(panel, tmp_path, monkeypatch, button):
    entry = catalogue()["ts104-gin"]
    publish(entry, tmp_path, tmp_path / "scratch")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(qt.QFileDialog, "getExistingDirectory", lambda parent, title: str(tmp_path), raising=False)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        mirror = {"download": [f"--mirror=http://127.0.0.1:{server.server_port}"], "import": []}
        monkeypatch.setattr(models, "runDgtta", lambda given, *rest: runDgtta(given + mirror[given[1]], *rest))
        panel.modelSection.offer(finish(models.listAll()))
        choose(panel.ui.modelBox, entry.name)
        click_and_wait(panel, getattr(panel.ui, button))
        server.shutdown()
    assert panel.ui.modelBox.currentText == "ts104-gin (installed)", panel.ui.messageLabel.text
    assert panel.ui.removeModelButton.visible and not panel.ui.downloadModelButton.visible
