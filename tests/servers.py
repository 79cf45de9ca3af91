"""Running `macn review` and `macn serve` as a user does."""

import re
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def running(*arguments):
    """Yield the address that the command prints, and its process."""
    process = subprocess.Popen([sys.executable, "-m", "macn", *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    try:
        yield re.search(r"http://127\.0\.0\.1:\d+(/[\w-]+/)?", process.stdout.readline())[0], process
    finally:
        process.terminate()
        process.wait(60)
