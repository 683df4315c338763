#!/usr/bin/env python-real
"""The CLI module. Slicer runs it in a process of its own, with the arguments that DGTTASlicerCLI.xml describes."""

import argparse
import sys
import time
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Adapt a model to a scan and segment it.")
    parser.add_argument("inputVolume", type=Path, help="a scan file or a DICOM folder")
    parser.add_argument("outputSegmentation", type=Path, help="the ending, such as .seg.nrrd, picks the format")
    parser.add_argument("--model", default="abdomen", help="a model's name or folder")
    parser.add_argument("--structures", default="", help="names, separated by commas")
    parser.add_argument("--method", default="auto", help="auto, off, paper, tent, adami or statistics")
    parser.add_argument("--steps", type=int, default=0, help="0 leaves them to the method")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or mps")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep_fragments", action="store_true")
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    return parser.parse_args()


def report(progress: Any) -> None:
    if progress.note:
        print(f"Note: {escape(progress.note)}")
    print(f"<filter-comment>{escape(progress.stage)}</filter-comment>")
    print(f"<filter-progress>{progress.fraction:.3f}</filter-progress>", flush=True)


def segment(given: argparse.Namespace) -> None:
    from msgspec.structs import replace

    import dgtta
    from dgtta.files import refuse_existing
    from dgtta.imaging.terminology import display_name
    from dgtta.imaging.write import check_output, write_segmentation

    check_output(given.outputSegmentation)
    if not given.overwrite:
        refuse_existing([given.outputSegmentation])
    settings = dgtta.Settings(
        adapt=given.method,
        structures=tuple(name.strip() for name in given.structures.split(",") if name.strip()),
        steps=given.steps or None,
        device=given.device,
        seed=given.seed,
        postprocess=not given.keep_fragments,
    )
    result = dgtta.segment(given.inputVolume, model=given.model, settings=settings, progress=report)
    labels = [replace(label, name=display_name(label.name)) for label in result.labels]
    # Written apart from the run, whose record would otherwise stay behind in Slicer's temporary folder.
    write_segmentation(given.outputSegmentation, result.segmentation, labels)


def main() -> None:
    given, started = parse(), time.monotonic()
    # A built extension keeps this file in cli-modules/ and the library in the folder beside it.
    sys.path.append(str(Path(__file__).resolve().parents[1] / "qt-scripted-modules"))
    from DGTTASlicerLib import paths

    sys.path[:0] = [str(paths.PRIVATE_PACKAGES), str(paths.CORE)]
    from dgtta.errors import DgttaError

    print("<filter-start><filter-name>DG-TTA</filter-name></filter-start>", flush=True)
    try:
        from dgtta.cli.startup import ready_memory, tune_process

        tune_process()
        ready_memory()
        segment(given)
    except DgttaError as error:
        sys.exit(str(error))
    except ModuleNotFoundError as error:
        sys.exit(f"The package {error.name} is missing. Run the DG-TTA Adapt and Segment panel once to install it.")
    seconds = time.monotonic() - started
    print(f"<filter-end><filter-name>DG-TTA</filter-name><filter-time>{seconds:.1f}</filter-time></filter-end>")


if __name__ == "__main__":
    main()
