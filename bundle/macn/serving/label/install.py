"""Installing MONAI Label beside MACN."""

import subprocess
import sys
from importlib.metadata import requires

from macn.errors import MacnError

# Their own requirements can't be met beside numpy 2, and bring a large model that isn't used here.
_WITHOUT_REQUIREMENTS = ("monailabel==0.8.5", "pydicom-seg==0.4.1")


def install() -> None:
    """Install the `serve` extra, which is what MONAI Label really imports, and then MONAI Label itself."""
    imported = [line.partition(";")[0] for line in requires("macn") or () if "extra == 'serve'" in line]
    for packages in (imported, ["--no-deps", "--ignore-requires-python", *_WITHOUT_REQUIREMENTS]):
        command = [sys.executable, "-m", "pip", "install", "--quiet", *packages]
        if subprocess.run(command).returncode:
            raise MacnError(f"This failed, for the reason that pip gave above: {subprocess.list2cmdline(command)}")
