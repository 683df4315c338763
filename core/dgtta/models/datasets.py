"""How a dataset names its folders, and what its `dataset.json` says of labels and channels."""

import codecs
from pathlib import Path
from typing import TypeVar

import msgspec

from dgtta.errors import DgttaError
from dgtta.imaging.labels import Label
from dgtta.imaging.terminology import make_label

LAYOUTS = {"labelsTr": "imagesTr", "labelsTs": "imagesTs", "labels": "images"}
"""Each folder of label maps, and the folder of their scans."""

StatedLabels = dict[str, int | str | list[int]]
"""nnU-Net maps a name to a value, perhaps as text, or to a region's values. The Decathlon maps a value to a name."""

T = TypeVar("T")


class NamedValue(msgspec.Struct):
    name: str
    value: int


class _Labels(msgspec.Struct):
    labels: StatedLabels | list[NamedValue]


class _Channels(msgspec.Struct):
    channel_names: dict[str, str] = {}
    modality: dict[str, str] = {}


def names_and_values(stated: StatedLabels) -> list[tuple[str, list[int]]]:
    """Raises ValueError for a value that is no number."""
    pairs = [(item, key) if key.isdecimal() and isinstance(item, str) else (key, item) for key, item in stated.items()]
    return [(name, item if isinstance(item, list) else [int(item)]) for name, item in pairs]


def read_labels(path: Path) -> tuple[Label, ...]:
    """The labels in a dataset.json or a model.json. An nnU-Net region gives one label for each of its values."""
    stated = _read(path, _Labels).labels
    if isinstance(stated, list):
        return tuple(make_label(entry.value, entry.name) for entry in stated)
    try:
        regions = names_and_values(stated)
    except ValueError as error:
        raise _unreadable(path, error) from error
    return tuple(make_label(value, name) for name, values in regions for value in values if value > 0)


def read_channels(path: Path) -> list[str]:
    channels = _read(path, _Channels)
    return list((channels.channel_names or channels.modality).values())


def _read(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=kind)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> DgttaError:
    return DgttaError(f"{path} could not be read: {error}.", 'Expected {"labels": {"liver": 1, ...}}.')
