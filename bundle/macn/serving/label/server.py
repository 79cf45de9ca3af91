"""Starting MONAI Label with the MACN app."""

import json
import logging
import os
import tempfile
from importlib.util import find_spec
from pathlib import Path

from macn.errors import ConfigError, MacnError
from macn.files import exclusive
from macn.serving.local import listen, serve_locally


def serve(slides: Path, model: str, port: int = 8000, mpp: float | None = None, work: Path | None = None) -> None:
    """Serve until Ctrl+C. Labels and fine-tuned models go to `work`, by default the folder `macn` among the slides."""
    if find_spec("monailabel") is None:
        raise MacnError("MONAI Label is not installed. Run `macn install-server` once.")
    if not slides.is_dir():
        raise ConfigError(f"{slides}: is not a folder. Give the folder that holds the slides.")
    work = (work or slides / "macn").resolve()
    with exclusive(work), tempfile.TemporaryDirectory(prefix="macn-uploads-") as uploads:
        # MONAI Label passes an upload on as the path of a temporary file. No other path may pass for one.
        tempfile.tempdir = uploads
        # Its settings are read on import, here and in the process that it starts for training.
        os.environ.update(
            MONAI_LABEL_APP_DIR=str(Path(__file__).parent),
            MONAI_LABEL_STUDIES=str(slides.resolve()),
            MONAI_LABEL_APP_CONF=json.dumps({"model": model, "mpp": mpp, "work": str(work), "uploads": uploads}),
            MONAI_LABEL_SESSIONS="false",
            MONAI_LABEL_AUTO_UPDATE_SCORING="false",
            PYTHONPATH=os.environ.get("PYTHONPATH", str(Path(__file__).parents[3])),
        )
        from monailabel.endpoints import train
        from monailabel.interfaces.utils.app import app_instance

        from macn.serving.label.routes import label_app

        app_instance().start()
        logging.getLogger("task_train").setLevel(logging.INFO)
        try:
            serve_locally(
                label_app(),
                listen(port),
                lambda address: print(f"MONAI Label is at {address}. End with Ctrl+C.", flush=True),
            )
        finally:
            train.stop()
