"""Starting quickly. For a biopsy on a CPU, imports take as long as the network does."""

import atexit
import gc
import sys
from importlib import import_module

import typer

OWN_PROCESS = "own process"

# `import monai` loads each of these that is installed, for parts of MONAI that segmenting doesn't use.
_UNUSED = ("ignite", "itk", "matplotlib", "mlflow", "nibabel", "pandas", "pydicom", "tensorboard")
_UNUSED_SCIENCE = ("scipy.signal", "scipy.stats", "skimage", "sklearn")


def import_for_segmenting(context: typer.Context) -> None:
    """Only in a process that does nothing else, as its MONAI takes the hidden packages for missing."""
    if context.obj != OWN_PROCESS:
        return
    hidden = [name for name in (*_UNUSED, *_UNUSED_SCIENCE) if name not in sys.modules]
    # Imports make a million objects and no garbage; frozen, they aren't searched again.
    gc.disable()
    sys.modules.setdefault("cupy", None)  # type: ignore[arg-type]  # For good: cuCIM would load it too, unused.
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module("monai")
    finally:
        for name in hidden:
            del sys.modules[name]
    import_module("macn.workflows.segmentation")
    gc.freeze()
    atexit.register(gc.unfreeze)  # Otherwise some of torch's extensions report themselves as leaked.
    gc.enable()
