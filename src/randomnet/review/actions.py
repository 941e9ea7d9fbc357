"""The actions of a review. They refer to a cluster by a member, which outlasts a renumbering."""

import unicodedata
from dataclasses import dataclass

from randomnet.errors import InputError

MAX_NAME_LENGTH = 100
# The number of series that each kind takes. A merge takes at least this many.
_SERIES_COUNTS = {"name": 1, "skip": 1, "merge": 2, "split": 1, "rename": 1, "alternative": 0}


@dataclass(frozen=True)
class Action:
    """An answer or an edit. Construction validates all that does not depend on the clusters.

    Attributes
    ----------
    kind : {"name", "skip", "merge", "split", "rename", "alternative"}
    rows : tuple of int
        The series that is named or skipped, or a member of each cluster that is edited.
    name : str
        For "name" and "rename".
    number : int
        The number of parts for "split", and the index for "alternative".
    """

    kind: str
    rows: tuple[int, ...] = ()
    name: str = ""
    number: int = 0

    def __post_init__(self) -> None:
        if self.kind not in _SERIES_COUNTS:
            kinds = ", ".join(_SERIES_COUNTS)
            raise InputError(f"The action must be one of {kinds}; got {self.kind[:40]!r}.")
        if self.kind == "merge":
            if len(self.rows) < _SERIES_COUNTS["merge"]:
                raise InputError("Select at least two clusters to merge.")
        elif len(self.rows) != (count := _SERIES_COUNTS[self.kind]):
            raise InputError(f"The action {self.kind} takes {count} series; got {len(self.rows)}.")
        if self.kind == "name" and not self.name:
            raise InputError("The name is empty. Type the name of this series' group, or skip it.")
        has_controls = any(unicodedata.category(char) in ("Cc", "Cs") for char in self.name)
        if has_controls or len(self.name) > MAX_NAME_LENGTH:
            raise InputError(f"A name must be one line of at most {MAX_NAME_LENGTH} characters.")
