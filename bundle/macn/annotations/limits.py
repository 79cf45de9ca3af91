"""How large a label file may be. The limits are far above real use, and bound the time and memory of a bad file."""

from macn.errors import AnnotationError

MAX_BYTES = 256 * 2**20
MAX_VERTICES = 10_000_000
MAX_NESTING = 64
MAX_CROSSINGS = 10_000
MAX_COORDINATE = 1e9
MAX_DECODED_PIXELS = 500_000_000
MAX_MASK_PIXELS = 200_000_000_000


def check_vertices(count: int) -> None:
    if count > MAX_VERTICES:
        raise AnnotationError(
            f"it holds more than {MAX_VERTICES:,} vertices or elements. Export annotations only, without detections."
        )


def check_nesting(depth: float) -> None:
    if depth > MAX_NESTING:
        raise AnnotationError(f"it is nested more than {MAX_NESTING} levels deep. Export it again.")


def check_decoded(width: int, height: int) -> None:
    if width * height > MAX_DECODED_PIXELS:
        raise AnnotationError(
            f"{width}x{height} px would have to be decoded at once, and the limit is {MAX_DECODED_PIXELS:,} px. "
            "Save the mask as a tiled TIFF."
        )
