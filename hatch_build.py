"""Brings the slide viewer into the package when it is built or installed. `package-lock.json` pins it."""

import base64
import hashlib
import io
import json
import os
import tarfile
import urllib.request
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

VENDOR = Path("bundle/macn/serving/workbench/static/vendor")
FILES = {
    "package/build/openseadragon/openseadragon.min.js": "openseadragon.min.js",
    "package/LICENSE.txt": "openseadragon-LICENSE.txt",
}


class ViewerHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        pinned = json.loads(Path(self.root, "package-lock.json").read_bytes())["packages"]["node_modules/openseadragon"]
        folder = Path(self.root) / VENDOR
        stamp = folder / "integrity.txt"
        if stamp.exists() and stamp.read_text() == pinned["integrity"]:
            return
        archive = _archive(pinned["version"])
        if f"sha512-{base64.b64encode(hashlib.sha512(archive).digest()).decode()}" != pinned["integrity"]:
            raise RuntimeError("The archive of OpenSeadragon is not the one that package-lock.json names.")
        folder.mkdir(exist_ok=True)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            for member, name in FILES.items():
                (folder / name).write_bytes(files.extractfile(member).read())
        stamp.write_text(pinned["integrity"])


def _archive(version: str) -> bytes:
    if local := os.environ.get("MACN_OPENSEADRAGON"):
        return Path(local).read_bytes()
    registry = os.environ.get("NPM_CONFIG_REGISTRY", "https://registry.npmjs.org").rstrip("/")
    url = f"{registry}/openseadragon/-/openseadragon-{version}.tgz"
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            return response.read()
    except OSError as error:
        raise RuntimeError(
            f"{url} can't be downloaded ({error}). Set NPM_CONFIG_REGISTRY to your mirror of npm, "
            "or MACN_OPENSEADRAGON to a copy of that file."
        ) from error
