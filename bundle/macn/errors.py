"""Errors that a user can mend. Each message names the file, the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class MacnError(Exception):
    """Base of the errors that commands print without a traceback."""


class SlideError(MacnError, ValueError):
    """A slide can't be opened or read."""


class ScaleError(SlideError):
    """A slide has no believable µm per pixel."""


class AnnotationError(MacnError, ValueError):
    """A label file can't be read, or doesn't fit its slide."""


class ManifestError(MacnError, ValueError):
    """A manifest can't be used as it stands."""


class ConfigError(MacnError, ValueError):
    """A setting is unknown or has an unusable value."""


class ModelError(MacnError, ValueError):
    """A model file, checkpoint or pretrained encoder can't be loaded."""


class OutputError(MacnError, OSError):
    """Results can't be written where they were asked for."""


class BusyError(OutputError):
    """Another MACN process is writing to a folder."""


class DamagedError(OutputError):
    """A file that MACN stored can't be read back."""


class SignedOffError(MacnError):
    """A case that has been signed off can't be changed."""


class ConflictError(MacnError):
    """A case has changed since the reviewer last saw it."""


class CohortError(MacnError):
    """Some slides could not be segmented. The others were."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence naming the entry of `known` that is nearest to `name`."""
    nearest = get_close_matches(name, list(known), n=1, cutoff=0)
    return f"Did you mean '{nearest[0]}'?" if nearest else ""


def user_error(error: BaseException | None) -> MacnError | None:
    """The MacnError behind an error, if there is one. MONAI wraps whatever a config's parts raise."""
    while error is not None and not isinstance(error, MacnError):
        error = error.__cause__
    return error
