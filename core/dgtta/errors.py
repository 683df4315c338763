"""The failures that users are told about in plain words."""

import importlib
from collections.abc import Sequence
from types import ModuleType


class DgttaError(Exception):
    """A failure with a known cause. The cause names the input and what was found; the remedy is the next step."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".strip())
        self.cause = cause
        self.remedy = remedy


class Cancelled(Exception):
    """Raised by a progress callback to stop the work. Nothing is written."""


def listed(items: Sequence[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    return ", ".join(map(str, items[:most])) + (f" and {len(items) - most} more" if len(items) > most else "")


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DgttaError(
            f"{purpose} needs the package {module}, which is not installed.",
            f'Install it with: pip install ".[{extra}]" in the DGTTASlicer folder.',
        ) from error
