"""Bile duct segmentation in liver whole-slide images."""

import os

__version__ = "0.1.0"

# Slides are patient data: no library may report home from a process that handles them.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
