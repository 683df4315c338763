"""The labels in nnU-Net's `dataset.json`."""

from itertools import combinations

from msgspec import Struct

from dgtta.imaging.labels import Label
from dgtta.imaging.terminology import make_label
from dgtta.models.datasets import StatedLabels, names_and_values


class Dataset(Struct):
    labels: StatedLabels
    regions_class_order: list[int] | None = None
    licence: str | None = None

    @property
    def has_regions(self) -> bool:
        return any(len(values) > 1 for values in self._structures().values())

    def structure_labels(self) -> tuple[Label, ...]:
        """One label for each output channel but the background's, in the channels' order."""
        structures = self._structures()
        if self.has_regions:
            painted = self.regions_class_order or []
            if len(set(painted)) != len(structures) or len(painted) != len(structures):
                raise ValueError(f"regions_class_order must give each of the {len(structures)} regions its own value")
            return tuple(make_label(value, name) for value, name in zip(painted, structures, strict=True))
        ordered = sorted((min(values), name) for name, values in structures.items())
        if not ordered or [value for value, _ in ordered] != list(range(1, len(ordered) + 1)):
            raise ValueError("the labels must count up from 1 without gaps")
        return tuple(make_label(value, name) for value, name in ordered)

    def covered_regions(self) -> list[str]:
        """The regions that a later one paints over in part."""
        pairs = combinations(self._structures().items(), 2)
        return list(dict.fromkeys(name for (name, values), (_, later) in pairs if values & later))

    def _structures(self) -> dict[str, set[int]]:
        return {name: set(values) for name, values in names_and_values(self.labels) if name != "ignore" and any(values)}
