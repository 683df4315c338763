"""dgtta evaluate"""

from typing import Any

import click

from dgtta.cli.arguments import PATH, comma_separated
from dgtta.cli.display import progress_options, say, show_progress


@click.command("evaluate")
@click.argument("predictions", type=PATH)
@click.argument("references", type=PATH)
@click.option("--baseline", type=PATH, help="Other predictions for the same cases, to test these against.")
@click.option("--before", is_flag=True, help="Take the results saved by `segment --save before` as the baseline.")
@click.option("--structures", metavar="A,B", callback=comma_separated(), help="Score only these.")
@click.option(
    "--metrics",
    metavar="A,B",
    callback=comma_separated(),
    help="Of dice, hd95, modified_hausdorff, surface_dice and calibration_error.  [default: all]",
)
@click.option("--tolerance", metavar="MM", type=click.FloatRange(min=0), help="Of the surface Dice.  [default: 2]")
@click.option("--labels", type=PATH, help="A dataset.json or model.json that names the predictions' values.")
@click.option("--reference-labels", type=PATH, help="The same for the references.")
@click.option("--csv", type=PATH, help="Write one row per case and structure to this .csv file.")
@click.option("--report", type=PATH, help="Write tables, box plots and overlays to this .html file.")
@click.option("--images", type=PATH, help="The scans to show under the report's overlays.")
@click.option("--overwrite", is_flag=True, help="Replace the CSV file and the report if they exist.")
@progress_options
def command(**options: Any) -> None:
    """Score segmentations against references.

    PREDICTIONS and REFERENCES are label maps or DICOM SEG files, folders of them, or nnU-Net datasets. Cases are
    paired by file name and structures by their names.
    """
    from dgtta.evaluation.api import evaluate

    with show_progress() as progress:
        evaluation = evaluate(progress=progress, **{key: value for key, value in options.items() if value is not None})
    say(str(evaluation))
    for key in ("csv", "report"):
        if options[key]:
            say(f"Wrote {options[key]}")
