"""Running the bundle's configs from Python."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from macn.errors import ConfigError, did_you_mean, user_error
from macn.files import CONFIGS


def overlay(name: str) -> list[Path]:
    """The files behind a preset: `paper`, `fast`, the name of a file in configs/, or the path of a YAML file."""
    shipped = {
        path.stem.removeprefix("preset_"): [path]
        for kind in ("preset", "baseline", "ablation")
        for path in CONFIGS.glob(f"{kind}_*.yaml")
    }
    shipped["paper"] = []
    if name in shipped:
        return shipped[name]
    if Path(name).is_file():
        return [Path(name)]
    raise ConfigError(f"There is no preset or file '{name}'. {did_you_mean(name, shipped)}")


def run(files: Sequence[Path], overrides: Mapping[str, Any]) -> Any:
    """Run the configs as `python -m monai.bundle run` does, and return what their last `run` step gave.

    Give paths as `Path`: MONAI takes a string that starts with $, @ or % for an expression.
    """
    # It reports on standard output that the caller's logging is left alone.
    logging.getLogger(ConfigWorkflow.__module__).setLevel(logging.ERROR)
    try:
        workflow = ConfigWorkflow([str(file) for file in files], str(CONFIGS / "metadata.json"), logging_file=False)
        for key, value in overrides.items():
            _check_parents(workflow.parser, key)
            workflow.parser[key] = value
        workflow.initialize()
        result = workflow.run()[-1]
        workflow.finalize()
    except RuntimeError as error:
        if cause := user_error(error):
            raise cause from cause.__cause__
        raise
    return result


def _check_parents(parser: ConfigParser, key: str) -> None:
    node = parser.get()
    for part in key.replace("#", "::").split("::")[:-1]:
        pairs = enumerate(node) if isinstance(node, list) else node.items() if isinstance(node, dict) else ()
        children = {str(name): child for name, child in pairs}
        if part not in children:
            raise ConfigError(f"{key}: there is no config key '{part}'. {did_you_mean(part, children)}")
        node = children[part]
