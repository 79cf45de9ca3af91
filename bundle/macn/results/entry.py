"""A slide's entry in the books of a cohort. The cohort's tables are derived from these, and from the results."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path

from macn.files import write_json
from macn.results.folder import FILES, FORMAT_VERSION, REVIEW, ResultFolder

ENTRY = ".entry.json"


@dataclass(frozen=True)
class Entry:
    """Whose folder it is. Paths can name patients, so this is in no file that gets passed on.

    Attributes:
        fingerprint: None if the slide could never be read.
        slide_path: where the slide last was.
        failure: why the last attempt at it failed.
        model: how the model that last segmented it was named, so that the workbench can find it.
        is_replaced: whether another scan has taken its path since.
        columns: what the user has said of it, in manifests and in the tables.
        from_manifest, in_tables: those columns as a manifest last gave them, and as the tables last showed them.
            Whichever differs from its copy here has been edited.
    """

    fingerprint: str | None = None
    slide_path: str | None = None
    failure: str | None = None
    model: str | None = None
    is_replaced: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)
    from_manifest: Mapping[str, str] = field(default_factory=dict)
    in_tables: Mapping[str, str] = field(default_factory=dict)

    def with_manifest(self, columns: Mapping[str, str]) -> Entry:
        edited = {name: value for name, value in columns.items() if value != self.from_manifest.get(name, "")}
        return replace(self, columns={**self.columns, **edited}, from_manifest={**self.from_manifest, **columns})


def read_entry(folder: ResultFolder) -> Entry | None:
    """None if the folder is nobody's. Without its hidden files, its visible ones may still say whose it is."""
    if stored := folder.read(ENTRY):
        return Entry(**{each.name: stored[each.name] for each in fields(Entry) if each.name in stored})
    if (version_1 := folder.read(FILES) or {}).get("fingerprint"):
        path, patient = version_1["slide_path"], version_1.get("patient")
        # It gave a slide that had no patient its own name, or its path.
        was_given = patient and patient != Path(path).stem and not Path(patient).is_absolute()
        return Entry(version_1["fingerprint"], path, columns={"patient": str(patient)} if was_given else {})
    identity = (folder.summary or {}).get("slide", {}).get("fingerprint") or (folder.read(REVIEW) or {}).get("slide")
    return Entry(identity) if identity else None


def write_entry(folder: ResultFolder, entry: Entry) -> None:
    """The caller holds the lock of the cohort's books."""
    content = {"format_version": FORMAT_VERSION, **asdict(entry)}
    if folder.read(ENTRY) != content:
        write_json(folder.path / ENTRY, content)
