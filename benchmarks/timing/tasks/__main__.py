"""python -m timing.tasks MODULE.FUNCTION ARGUMENTS_JSON RESULT_FILE"""

import importlib
import json
import sys
from pathlib import Path

if __name__ == "__main__":
    module, function = sys.argv[1].split(".")
    if module == "ours":
        from dgtta.cli.startup import tune_process

        tune_process()
    arguments, result = json.loads(sys.argv[2]), Path(sys.argv[3])
    result.write_text(json.dumps(getattr(importlib.import_module(f"timing.tasks.{module}"), function)(**arguments)))
