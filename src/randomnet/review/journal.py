"""The edits file: JSON Lines, with a header of the fit's settings and a line for each action."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from randomnet._typing import Int64Array
from randomnet.errors import InputError, convert_read_errors
from randomnet.io.atomic import write_atomically
from randomnet.io.tables.labels import write_stdout
from randomnet.review.actions import Action
from randomnet.series.collection import SeriesCollection
from randomnet.series.lookup import find_series_index

FORMAT, VERSION = "randomnet edits", 1


@dataclass(frozen=True)
class Header:
    """What is needed to repeat the clustering that the actions start from."""

    parameters: dict[str, Any] = field(default_factory=dict)  # Of ``fit_model``, if not default.
    read_options: dict[str, Any] = field(default_factory=dict)
    model: str | None = None  # A model file to start from, relative to the edits file.
    checksum: int | None = None  # Of the initial labels.


class Journal:
    """Records the actions in ``path``, or on standard output if it is None."""

    def __init__(self, path: Path | None, header: Header, data: SeriesCollection) -> None:
        self.path, self.header, self.data = path, header, data
        self._n_printed: int | None = None

    def serialize_actions(self, actions: Sequence[Action]) -> bytes:
        """Return the content of an edits file."""
        header = {"format": FORMAT, "version": VERSION, **asdict(self.header)}
        return b"".join(map(_encode_line, [header, *map(self._describe_action, actions)]))

    def record_actions(self, actions: Sequence[Action]) -> None:
        """Record ``actions``, which are those of the last call with one more or one fewer."""
        if self.path:
            with write_atomically(self.path) as temporary:
                temporary.write_bytes(self.serialize_actions(actions))
        elif self._n_printed is None:
            write_stdout([self.serialize_actions(actions)])
        else:  # A stream cannot take a line back.
            is_undo = len(actions) < self._n_printed
            entry = {"action": "undo"} if is_undo else self._describe_action(actions[-1])
            write_stdout([_encode_line(entry)])
        self._n_printed = len(actions)

    def _describe_action(self, action: Action) -> dict[str, Any]:
        ids = [_get_series_id(self.data, row) for row in action.rows]
        fields = {"series": ids, "rows": action.rows, "name": action.name, "number": action.number}
        return {"action": action.kind} | {key: value for key, value in fields.items() if value}


def compute_checksum(labels: Int64Array) -> int:
    return zlib.crc32(labels.astype("<i8").tobytes())


def read_journal(path: Path) -> tuple[Header, list[dict[str, Any]]]:
    """Return the header, and the entries that were not undone, for :func:`parse_actions`."""
    with convert_read_errors(path):
        lines = [line for line in path.read_bytes().splitlines() if line.strip()]
    try:
        first = json.loads(lines[0])
        is_journal = first["format"] == FORMAT
    except ValueError, LookupError, TypeError, RecursionError:
        is_journal = False
    if not is_journal:
        raise InputError(f"{path} is not an edits file. Give one that `randomnet review` wrote.")
    if first.get("version") != VERSION:
        raise InputError(f"{path} has another version of the edits format. Upgrade randomnet.")
    entries: list[dict[str, Any]] = []
    number = 1
    try:
        header = Header(**{key: first[key] for key in asdict(Header())})
        _check_types(
            (header.parameters, dict), (header.read_options, dict), (header.model, str | None)
        )
        for number, line in enumerate(lines[1:], 2):  # noqa: B007
            entry = {"series": [], "rows": [], "name": "", "number": 0} | json.loads(line)
            _check_types((entry["action"], str), (entry["series"], list), (entry["rows"], list))
            _check_types((entry["name"], str), (entry["number"], int))
            if entry["action"] == "undo":
                entries.pop()
            else:
                entries.append(entry)
    except ValueError, LookupError, TypeError, RecursionError:
        raise InputError(f"Line {number} of {path} is damaged. Correct or remove it.") from None
    return header, entries


def parse_actions(
    entries: Sequence[dict[str, Any]], data: SeriesCollection, path: Path
) -> list[Action]:
    """Find the entries' series in ``data``: at the recorded row if it has the id, or else by id."""
    actions = []
    try:
        for entry in entries:
            rows = []
            for series_id, row in zip(
                entry["series"], entry["rows"] + [None] * len(entry["series"]), strict=False
            ):
                is_valid = isinstance(row, int) and 0 <= row < len(data)
                is_same = is_valid and _get_series_id(data, row) == series_id
                rows.append(row if is_same else find_series_index(data, series_id))
            actions.append(
                Action(entry["action"], tuple(rows), entry["name"].strip(), entry["number"])
            )
    except InputError as error:
        raise InputError(t"Action {len(actions) + 1} of {path}: {error.message}") from None
    return actions


def _get_series_id(data: SeriesCollection, row: int) -> Any:
    """Return the id as JSON holds it: the row, a text, or a list for several id columns."""
    if data.id_table is None:
        return row
    parts = [None if part is None else str(part) for part in data.id_table.row(row)]
    return parts[0] if len(parts) == 1 else parts


def _encode_line(entry: dict[str, Any]) -> bytes:
    # A file name may hold surrogates, whose backslash escapes are valid JSON.
    return json.dumps(entry, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"


def _check_types(*pairs: tuple[Any, Any]) -> None:
    if not all(isinstance(value, expected) for value, expected in pairs):
        raise TypeError
