"""Models by name: those that come with the package, those installed in the user's folder, and the catalogue's.

Nothing here touches the network or writes a file, and only `load_model` imports torch.
"""

import filecmp
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

from msgspec import structs

from dgtta.errors import DgttaError
from dgtta.models.catalogue import Entry, catalogue
from dgtta.models.description import Description
from dgtta.models.folder import is_model_folder, read_description, read_model
from dgtta.models.options import ImportOptions
from dgtta.progress import Reporter

if TYPE_CHECKING:
    from dgtta.models.model import Model

EMBEDDED = Path(__file__).with_name("embedded")
NAME = re.compile(r"\w([\w.-]{0,98}\w)?")

Origin = Literal["embedded", "installed", "catalogue"]


class Listing(TypedDict):
    """A model in brief. `available` says that it can be run now."""

    name: str
    summary: str
    origin: Origin
    available: bool
    licence: str
    structures: list[str]


def store_folder() -> Path:
    import platformdirs

    chosen = os.environ.get("DGTTA_MODELS")
    return Path(chosen).expanduser() if chosen else platformdirs.user_data_path("dgtta", appauthor=False) / "models"


def stored(name: str) -> Path | None:
    """The folder of the embedded or installed model of that name."""
    folders = (EMBEDDED / name, store_folder() / name) if NAME.fullmatch(name) else ()
    return next(filter(is_model_folder, folders), None)


def locate(name_or_path: str | Path) -> Path:
    """Where a model lies. Text is a name before it is a path; a `Path` is a path first."""
    text, path = str(name_or_path), Path(name_or_path).expanduser()
    exists = bool(text) and os.path.exists(path)
    folder = None if exists and isinstance(name_or_path, Path) else stored(text)
    if folder and exists and is_model_folder(path) and not (path.samefile(folder) or _same_model(path, folder)):
        raise DgttaError(
            f"{text} is both a model's name and a model in the current folder.", f"Give ./{text} or {folder}."
        )
    if folder or exists:
        return folder or path
    if text in catalogue():
        raise DgttaError(f"The model {text} is not installed yet.", f"Run: dgtta models download {text}")
    available = ", ".join(model["name"] for model in list_models() if model["available"])
    raise DgttaError(
        f"{text} is neither a model's name nor a path that exists.",
        f"These are ready: {available}. `dgtta models list` shows those that can be downloaded.",
    )


def _same_model(first: Path, second: Path) -> bool:
    """Whether one is a copy of the other, as after an import."""
    one, other = (structs.replace(read_description(folder), name="") for folder in (first, second))
    weights = [name for part in one.parts for name in part.weights]
    return one == other and filecmp.cmpfiles(first, second, weights, shallow=False)[0] == weights


def load_model(name_or_path: str | Path) -> "Model":
    """An embedded or installed model by name, or a model of any supported format by path."""
    path = locate(name_or_path)
    if is_model_folder(path):
        return read_model(path)
    from dgtta.models.importing import open_model

    return open_model(path, ImportOptions(), Reporter())


def list_models() -> list[Listing]:
    """Embedded, installed, then what the catalogue adds. A damaged model is listed with its fault as the summary."""
    listings: dict[str, Listing] = {}
    for folder in (*sorted(EMBEDDED.glob("*")), *sorted(store_folder().glob("*"))):
        if stored(folder.name) == folder:
            try:
                listings[folder.name] = listing_of(read_description(folder), folder)
            except DgttaError as error:
                listings[folder.name] = Listing(
                    name=folder.name, summary=str(error), origin="installed", available=False, licence="", structures=[]
                )
    return [
        *listings.values(),
        *(listing_of_entry(entry) for name, entry in catalogue().items() if name not in listings),
    ]


def listing_of(description: Description, path: Path) -> Listing:
    """A model that lies at the path. One in the store goes by its folder's name, which is what loads it."""
    return Listing(
        name=path.name if stored(path.name) == path else description.name,
        summary=description.summary,
        origin="embedded" if path.parent == EMBEDDED else "installed",
        available=True,
        licence=description.licence,
        structures=[label.name for label in description.labels],
    )


def listing_of_entry(entry: Entry) -> Listing:
    return Listing(
        name=entry.name,
        summary=entry.summary,
        origin="catalogue",
        available=False,
        licence=entry.publisher.licence,
        structures=list(entry.structures),
    )
