import subprocess
import sys

import pytest

PROGRAM = """
import atexit, sys
from dgtta.cli import run
atexit.register(sys.stdout.write, "not yet flushed")
run()
"""


@pytest.mark.parametrize(
    ("arguments", "status"), [(["models", "list"], 0), (["models", "info", "no-such-model"], 1), (["segment"], 2)]
)
def test_the_quick_exit_keeps_the_status_the_exit_handlers_and_the_output(arguments, status):
    ended = subprocess.run([sys.executable, "-c", PROGRAM, *arguments], capture_output=True, text=True, check=False)
    assert ended.returncode == status
    assert ended.stdout.endswith("not yet flushed")
    assert ("Error" in ended.stderr) == bool(status)
