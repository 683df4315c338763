"""The panel's controls. Runs that need a child are in test_runs.py."""

from types import SimpleNamespace

import pytest
import qt
import slicer
from packaging.requirements import Requirement

from DGTTASlicerLib import models, packages
from DGTTASlicerLib.jobs import Progress
from DGTTASlicerLib.options import Options
from slicer_host import scenes, views
from slicer_host.scenes import choose, click_and_wait

CONTROLS = ("QAbstractButton", "QComboBox", "QSpinBox", "QLineEdit", "QAbstractItemView", "qMRMLNodeComboBox")


def shown_structures(ui):
    items = map(ui.structureList.item, range(ui.structureList.count))
    return [item.text() for item in items if not item.isHidden()]


@pytest.fixture
def result(panel):
    published = scenes.publish(scenes.add_phantom(), liver="<b>liver</b>")
    slicer.app.wait_until(lambda: panel.ui.resultSection.visible)
    return published


def test_the_module_menu_shows_the_whole_title():
    module = slicer.modules.dgttaslicer
    assert module.action().iconText == module.title


def test_an_empty_scene_offers_the_sample(panel):
    ui = panel.ui
    assert ui.sampleButton.visible and not ui.runButton.enabled and not ui.resultSection.visible
    ui.sampleButton.click()
    assert ui.runButton.enabled and not ui.sampleButton.visible
    assert ui.advancedSection.collapsed and panel.options() == Options()


def test_the_sample_is_registered_with_sample_data():
    (source,) = slicer.app.samples
    (volume,) = source["customDownloader"](source)
    assert volume.GetName() == source["sampleName"] and volume.GetImageData().GetNumberOfPoints() > 0
    assert not qt.QPixmap(source["thumbnailFileName"]).isNull()


def test_every_control_has_a_tooltip(panel):
    ours = {name: widget for name, widget in vars(panel.ui).items() if not name.startswith(("qt_", "_q_"))}
    controls = {name: widget for name, widget in ours.items() if any(map(widget.inherits, CONTROLS))}
    assert len(controls) > 25
    assert [name for name, widget in controls.items() if not widget.toolTip] == []


def test_structures_are_searched_and_ticked(panel, sample):
    ui = panel.ui
    ui.tickNoneButton.click()
    assert not ui.runButton.enabled
    ui.structureSearch.text = "LEFT kid"
    assert shown_structures(ui) == ["Left kidney"]
    ui.tickAllButton.click()
    ui.structureList.item(0).setCheckState(qt.Qt.Checked)
    assert "--structures=kidney_left,spleen" in panel.options().arguments()
    assert ui.structuresSection.text == "Structures: 2 of 13" and ui.runButton.enabled
    choose(ui.modelBox, "head")
    assert panel.options().structures == ()


def test_settings_are_saved_with_the_scene(panel, sample, tmp_path):
    ui = panel.ui
    ui.volumeSelector.setCurrentNode(scenes.add_phantom())
    ui.newRoiButton.click()
    choose(ui.modelBox, "head")
    ui.structureList.item(0).setCheckState(qt.Qt.Unchecked)
    choose(ui.methodBox, "tent")
    choose(ui.deviceBox, "cpu")
    ui.stepsBox.value, ui.timeLimitBox.value, ui.seedBox.value, ui.postprocessBox.checked = 7, 30, 5, False
    chosen, region = panel.options(), ui.roiSelector.currentNode().GetName()

    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear()
    slicer.app.wait_until(lambda: panel.options() == Options(), seconds=20)
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    slicer.app.wait_until(lambda: panel.options() == chosen, seconds=20)
    assert (ui.volumeSelector.currentNode().GetName(), ui.roiSelector.currentNode().GetName()) == ("Phantom", region)
    expected = {"--model=head", "--adapt=tent", "--device=cpu", "--steps=7", "--time-limit=30", "--no-postprocess"}
    assert expected | {"--seed=5"} < set(chosen.arguments())


def test_a_saved_model_that_is_not_here_is_not_swapped_for_another(panel, sample):
    panel.modelSection.choose("theirs")
    panel.ui.seedBox.value = 1
    assert panel.ui.modelBox.currentText == "theirs (not found)" and not panel.ui.runButton.enabled


def test_a_result_is_listed_as_text_and_survives_reopening(panel, result, tmp_path):
    scenes.reopen(tmp_path / "scene.mrb")
    slicer.app.wait_until(lambda: panel.ui.resultSection.visible, seconds=20)
    table, summary = panel.ui.resultTable, panel.ui.resultSummary
    assert [table.item(0, column).text() for column in range(4)] == ["Spleen", "5.2", "0%", "0.90"]
    assert table.item(1, 2).text() == "new"
    assert summary.textFormat == qt.Qt.PlainText
    assert summary.text.endswith('A note; with: <b>markup</b>, "quotes" & 100%')


def test_a_rejected_adaptation_explains_why_before_and_after_differ(panel):
    scenes.publish(scenes.add_phantom(), kept=False)
    slicer.app.wait_until(lambda: panel.ui.resultSection.visible)
    said = panel.ui.resultSummary.text
    assert "own weights were kept" in said and "edges" in said and panel.ui.beforeButton.visible


def test_a_structure_that_adaptation_lost_is_named(panel):
    scenes.publish(scenes.add_phantom(), after=(6,))
    slicer.app.wait_until(lambda: panel.ui.resultSection.visible)
    assert panel.ui.resultTable.rowCount == 1 and "but not after: Spleen." in panel.ui.resultSummary.text


def test_the_switch_changes_what_the_slices_show(panel, result):
    def coloured_pixels():
        picture = views.draw_slice(
            result.volume, "Axial", (200, 200), result.segmentation.GetSegmentCenterRAS("DGTTA_6")
        )
        return int((picture.max(axis=2) - picture.min(axis=2) > 20).sum())

    after = coloured_pixels()
    panel.ui.beforeButton.click()
    assert coloured_pixels() < after - 500
    panel.ui.afterButton.click()
    assert coloured_pixels() == after


def test_show_3d_makes_surfaces(panel, result):
    panel.ui.show3DButton.click()
    assert result.segmentation.GetClosedSurfaceInternalRepresentation("DGTTA_6").GetNumberOfCells() > 100
    panel.ui.show3DButton.click()
    assert not result.segmentation.GetSegmentation().ContainsRepresentation("Closed surface")


def test_clicking_a_row_moves_the_slices_to_the_structure(scene, panel, result):
    view = scene.AddNewNodeByClass("vtkMRMLSliceNode")
    view.SetOrientation("Axial")
    view.SetMappedInLayout(True)
    panel.ui.resultTable._raw.cellClicked.emit(1, 0)
    assert view.GetSliceOffset() == pytest.approx(result.segmentation.GetSegmentCenterRAS("DGTTA_6")[2], abs=1)


def test_show_plot_puts_the_chart_in_the_layout(scene, panel, result):
    layout = scene.AddNewNodeByClass("vtkMRMLLayoutNode")
    panel.ui.plotButton.click()
    assert layout.GetViewArrangement() == layout.SlicerLayoutFourUpPlotView
    assert slicer.app.applicationLogic().GetSelectionNode().GetActivePlotChartID() == result.chart.GetID()


def test_edit_hands_the_nodes_to_the_segment_editor(panel, result, monkeypatch):
    calls = []
    editor = SimpleNamespace(setSegmentationNode=calls.append, setSourceVolumeNode=calls.append)
    monkeypatch.setattr(slicer.util, "selectModule", calls.append)
    monkeypatch.setattr(slicer.util, "getModuleWidget", lambda name: SimpleNamespace(editor=editor))
    panel.ui.editButton.click()
    assert calls == ["SegmentEditor", result.segmentation, result.volume]


def test_removing_the_segmentation_hides_the_result(scene, panel, result):
    scene.RemoveNode(result.segmentation)
    slicer.app.processEvents()
    assert not panel.ui.resultSection.visible


def test_progress_names_the_stage_the_time_and_the_device(panel):
    panel.status.showProgress(Progress("Adapting", 0.426, 200, "NVIDIA H100"))
    assert (panel.ui.progressBar.value, panel.ui.progressLabel.text) == (
        43,
        "Adapting · about 3 min left · on NVIDIA H100",
    )


def test_nothing_is_installed_without_consent(panel, sample, monkeypatch):
    slicer.app.agrees = False
    monkeypatch.setattr(packages, "missing", lambda: [Requirement("torch>=2.2"), Requirement("msgspec")])
    panel.ui.runButton.click()
    assert "torch, msgspec" in slicer.app.messages[0] and not panel.runner.busy


def test_first_use_without_the_pytorch_extension_says_where_to_get_it(panel, sample, monkeypatch):
    monkeypatch.setattr(packages, "missing", lambda: [Requirement("torch>=2.2")])
    click_and_wait(panel, panel.ui.runButton)
    assert "Extensions Manager" in panel.ui.messageLabel.text and panel.ui.runButton.enabled


def test_a_catalogue_model_is_not_downloaded_before_its_licence_is_accepted(panel, sample):
    panel.lister.start(panel.modelActions.relist())
    slicer.app.wait_until(lambda: not panel.lister.busy)
    assert [model for model in panel.modelSection.models if model.origin == "embedded"] == models.embedded()
    entry = next(model for model in panel.modelSection.models if model.origin == "catalogue")
    choose(panel.ui.modelBox, entry.name)
    assert panel.ui.downloadModelButton.visible and not panel.ui.removeModelButton.visible
    assert panel.ui.structureList.count == len(entry.structures) > 0

    slicer.app.agrees = False
    panel.ui.runButton.click()
    assert entry.licence in slicer.app.messages[0] and not panel.runner.busy
    click_and_wait(panel, panel.ui.modelDetailsButton)
    assert slicer.app.messages[1].startswith(entry.name) and "Cite" in slicer.app.messages[1]
