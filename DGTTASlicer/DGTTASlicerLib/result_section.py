"""The part of the panel that shows a result: its figures, and the switches for looking at it."""

import html
from collections.abc import Mapping
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from DGTTASlicerLib.outcome import Record
from DGTTASlicerLib.result import Result
from DGTTASlicerLib.segments import segmentId
from DGTTASlicerLib.tables import remarks


class ResultSection(VTKObservationMixin):
    def __init__(self, ui: Any) -> None:
        VTKObservationMixin.__init__(self)
        self._ui = ui
        self._result: Any = None
        self._record: Any = None
        header = ui.resultTable.horizontalHeader()
        header.setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        header.setSectionResizeMode(0, qt.QHeaderView.Stretch)
        ui.resultTable.connect("cellClicked(int,int)", self._jumpTo)
        ui.beforeButton.connect("clicked()", lambda: self._showBefore(True))
        ui.afterButton.connect("clicked()", lambda: self._showBefore(False))
        ui.show3DButton.connect("clicked(bool)", self._show3D)
        ui.plotButton.connect("clicked()", self._showPlot)
        ui.editButton.connect("clicked()", self._edit)

    def follow(self, result: Result | None) -> None:
        """Show this result from now on, or nothing if it is not in the scene."""
        self._result = result
        self.removeObservers()
        if result is not None and result.segmentation is not None:
            self.addObserver(result.segmentation, vtk.vtkCommand.ModifiedEvent, self._update)
        self._update()

    def _show3D(self, shown: bool) -> None:
        self._result.show3D(shown)
        self._update()
        if shown and slicer.app.layoutManager():
            slicer.util.resetThreeDViews()

    def _showBefore(self, before: bool) -> None:
        self._result.showBefore(before)
        self._update()

    def _update(self, *_event: object) -> None:
        ui, result = self._ui, self._result
        record = result.record if result else None
        ui.resultSection.visible = record is not None
        if record is None:
            return
        before = result.before
        ui.beforeButton.visible = ui.afterButton.visible = before is not None
        (ui.beforeButton if before and before.GetDisplayVisibility() else ui.afterButton).checked = True
        ui.plotButton.enabled = bool(record["adaptation"]["curve"])
        ui.show3DButton.checked = result.shownIn3D
        if record != self._record:
            self._record = record
            ui.resultSummary.text = _summary(record)
            self._fillTable(record["structures"])

    def _fillTable(self, structures: list[dict[str, Any]]) -> None:
        table = self._ui.resultTable
        table.setRowCount(len(structures))
        for row, structure in enumerate(structures):
            for column, text in enumerate(_cells(structure)):
                item = qt.QTableWidgetItem(text)
                item.setToolTip("".join(f"<p>{html.escape(remark)}</p>" for remark in remarks(structure)))
                if column == 0:
                    item.setData(qt.Qt.DecorationRole, qt.QColor.fromRgbF(*structure["colour"]))
                elif column < 4:
                    item.setTextAlignment(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
                table.setItem(row, column, item)
        table.setColumnHidden(2, all(structure["before_ml"] is None for structure in structures))
        table.updateGeometry()

    def _jumpTo(self, row: int) -> None:
        node, id = self._result.segmentation, segmentId(self._record["structures"][row]["value"])
        if node.GetSegmentation().GetSegment(id) and (centre := node.GetSegmentCenterRAS(id)):
            slicer.vtkMRMLSliceNode.JumpAllSlices(slicer.mrmlScene, *centre, slicer.vtkMRMLSliceNode.OffsetJumpSlice)

    def _showPlot(self) -> None:
        self._result.plot(self._record)
        slicer.modules.plots.logic().ShowChartInLayout(self._result.chart)

    def _edit(self) -> None:
        self._showBefore(False)
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(self._result.segmentation)
        editor.setSourceVolumeNode(self._result.volume)


def _summary(record: Record) -> str:
    adaptation = record["adaptation"]
    if adaptation["method"] == "off":
        verdict = _("The model was not adapted.")
    elif not adaptation["kept"]:
        verdict = _(
            "No change to the model scored better on this scan, so its own weights were kept. After is their mean "
            "over several views, with organs fitted to the scan's edges."
        )
    else:
        verdict = _("The model was adapted to this scan.")
    found = _("Structures found: {count}.").format(count=len(record["structures"]))
    return "\n".join([f"{found} {verdict}", *record["notes"]])


def _cells(structure: Mapping[str, Any]) -> list[str]:
    before = structure["before_ml"]
    change = f"{structure['volume_ml'] / before - 1:+.0%}" if before else _("new")
    marks = {_("check"): structure["flags"], _("cut off"): structure["truncated"], _("edited"): structure["edited"]}
    return [
        structure["title"],
        f"{structure['volume_ml']:.1f}",
        "0%" if change in ("+0%", "-0%") else change,
        f"{structure['confidence']:.2f}",
        ", ".join(mark for mark, applies in marks.items() if applies),
    ]
