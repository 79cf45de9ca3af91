"""The weights of frozen encoders. They are in no model file: a model names them by their SHA-256."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import timm
from filelock import FileLock

from macn.errors import ConfigError, ModelError, OutputError
from macn.files import atomic, home, in_private_home, sha256

_HUB_FILES = ("model.safetensors", "pytorch_model.bin")
_SUFFIXES = (".safetensors", ".bin", ".pth")
_HUB_ID = re.compile(r"[\w-][\w.-]*/[\w-][\w.-]*")


@dataclass(frozen=True)
class Weights:
    """A file of weights on this machine. `hub_id` is the Hugging Face repository that has it, if one does."""

    path: Path
    sha256: str
    hub_id: str | None

    def copy_into(self, folder: Path) -> Path:
        """Under a name by which `find_weights` finds it there."""
        target = folder / f"{self.sha256}{self.path.suffix}"
        if not target.exists():
            with atomic(target) as scratch:
                shutil.copyfile(self.path, scratch)
        return target


def choose_weights(encoder: str, source: str | Path | None, expected_sha256: str | None) -> Weights:
    """The weights to train with: a file, a folder or a hub repository. By default timm's own for `encoder`."""
    if source is not None and Path(source).exists():
        weights = _kept(_from_disk(Path(source)))
    else:
        hub_id = str(source or timm.get_pretrained_cfg(encoder).hf_hub_id).removeprefix("hf-hub:")
        if not _HUB_ID.fullmatch(hub_id) or hub_id.endswith(_SUFFIXES):
            raise ConfigError(f"encoder_weights: '{hub_id}' is no file, folder or hub repository such as OWNER/NAME.")
        weights = find_weights(expected_sha256, hub_id) if expected_sha256 else _from_hub(hub_id)
    return _checked(weights, expected_sha256)


def find_weights(digest: str, hub_id: str | None, beside: Path | None = None) -> Weights:
    """The weights with this hash: from `MACN_WEIGHTS`, from MACN's own folder, from `beside`, or else from the hub."""
    if not re.fullmatch("[0-9a-f]{64}", digest) or (hub_id and not _HUB_ID.fullmatch(hub_id)):
        raise ValueError("its encoder refers to another file")
    given = os.environ.get("MACN_WEIGHTS")
    files = _weight_files(Path(given), "**/*") if given else []
    files += [file for folder in (_own_folder(), beside) if folder for file in _weight_files(folder, f"{digest}.*")]
    for file in files:
        if sha256(file) == digest:
            return Weights(file, digest, hub_id)
    if hub_id is None:
        raise ModelError(
            f"The weights of the model's encoder (SHA-256 {digest[:12]}) are not on this machine. "
            "Put the file that it was trained with into a folder, and set MACN_WEIGHTS to that folder."
        )
    return _checked(_from_hub(hub_id), digest)


def keep_for_descendants(weights: Weights) -> None:
    """A model that is fine-tuned from an exported bundle lies elsewhere, and must find the same weights."""
    if weights.path.stem == weights.sha256:
        _kept(weights)


def _own_folder() -> Path:
    return home() / "weights"


def _kept(weights: Weights) -> Weights:
    try:
        with FileLock(in_private_home("weights") / ".lock"):
            return Weights(weights.copy_into(_own_folder()), weights.sha256, weights.hub_id)
    except OutputError:
        raise
    except OSError as error:
        raise OutputError(f"{_own_folder()}: can't be written ({error}). Set MACN_HOME to another folder.") from error


def _weight_files(folder: Path, pattern: str) -> list[Path]:
    return sorted(file for file in folder.glob(pattern) if file.suffix in _SUFFIXES and file.is_file())


def _from_disk(path: Path) -> Weights:
    files = _weight_files(path, "*") if path.is_dir() else [path]
    files = [file for file in files if file.suffix == ".safetensors"] or files
    if len(files) != 1 or files[0].suffix not in _SUFFIXES:
        raise ConfigError(f"encoder_weights: {path} must be, or hold, one file that ends in {' or '.join(_SUFFIXES)}.")
    return Weights(files[0], sha256(files[0]), None)


def _from_hub(hub_id: str) -> Weights:
    """The hub is asked only if its cache lacks the file."""
    causes = []
    for offline in (True, False):
        for name in _HUB_FILES:
            try:
                path = Path(huggingface_hub.hf_hub_download(hub_id, name, local_files_only=offline))
                return Weights(path, sha256(path), hub_id)
            except Exception as error:  # The hub's client passes on the errors of several HTTP libraries.
                causes.append(str(error).partition("\n")[0])
    raise ModelError(
        f"The encoder's weights can't be downloaded from '{hub_id}' ({causes[len(_HUB_FILES)]:.200}). Copy "
        f"https://huggingface.co/{hub_id}/resolve/main/{_HUB_FILES[0]} into a folder, and set MACN_WEIGHTS to it."
    )


def _checked(weights: Weights, expected_sha256: str | None) -> Weights:
    if expected_sha256 not in (None, weights.sha256):
        raise ModelError(
            f"{weights.path}: has the SHA-256 {weights.sha256[:12]}, not {str(expected_sha256)[:12]}, so it was not "
            "used. Delete it if it is damaged, or set MACN_WEIGHTS to a folder with the right file."
        )
    return weights
