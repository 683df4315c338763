"""Kinds of argument that several commands take."""

from collections.abc import Callable
from pathlib import Path

import click

PATH = click.Path(path_type=Path)


def comma_separated(kind: click.ParamType = click.STRING) -> Callable[..., tuple | None]:
    """An option's callback, which gives the items as a tuple, or None if there are none."""

    def split(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple | None:
        items = filter(None, map(str.strip, (text or "").split(",")))
        return tuple(kind.convert(item, parameter, context) for item in items) or None

    return split
