"""Errors that a user can correct, and messages that name parameters for either interface."""

import re
import shlex
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from string.templatelib import Template, convert

type Message = str | Template

# Control characters, and the bidirectional overrides that reverse the rest of a line.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# The flags that are not the parameter's name with hyphens, by name or by (name, value).
_IRREGULAR_FLAGS: dict[str | tuple[str, bool], str] = {
    "channel_weights": "--channel-weight",
    "n_clusters": "-k",
    "n_regimes": "-k",
    "n_jobs": "--jobs",
    "random_state": "--seed",
    ("header", False): "--no-header",
    ("day_first", False): "--month-first",
}


@dataclass(frozen=True)
class Parameter:
    """A parameter that a message refers to, by its Python name, with an optional value."""

    name: str
    value: str | int | bool | None = None

    def __str__(self) -> str:
        if isinstance(self.value, str):
            return (
                f"{self.name}={self.value!r}"
                if '"' in self.value
                else f'{self.name}="{self.value}"'
            )
        return f"{self.name}={'' if self.value is None else self.value}"


def format_flag(parameter: Parameter) -> str:
    """Format a parameter as the command line takes it, such as ``--resample 1h``."""
    name, value = parameter.name, parameter.value
    flag = _IRREGULAR_FLAGS.get(name, f"--{name.replace('_', '-')}")
    if isinstance(value, bool):
        return _IRREGULAR_FLAGS.get((name, value), flag)
    return flag if value is None else f"{flag} {shlex.quote(str(value))}"


def format_message(message: Message, format_parameter: Callable[[Parameter], str] = str) -> str:
    """Render a message, with each ``Parameter`` as a Python argument or as ``format_flag``'s."""
    parts = _flatten_message(message)
    return "".join(part if isinstance(part, str) else format_parameter(part) for part in parts)


def _flatten_message(message: Message) -> Iterator[str | Parameter]:
    for part in [message] if isinstance(message, str) else message:
        if isinstance(part, str):
            yield part
        elif isinstance(part.value, Parameter):
            yield part.value
        elif isinstance(part.value, Template):
            yield from _flatten_message(part.value)
        else:
            yield format(convert(part.value, part.conversion), part.format_spec)


class InputError(ValueError):
    """The data, a file or a parameter is invalid. The message names the cause and the remedy.

    Attributes
    ----------
    parameters : list
        The parameters that the message refers to, each with a ``name`` and a ``value``.
    """

    def __init__(self, message: Message) -> None:
        """``message`` may be a t-string, such as ``t"Pass {Parameter('resample', '1h')}."``."""
        # Flattened now, so that the error neither keeps nor pickles the interpolated objects.
        self._parts = list(_flatten_message(message))
        self.parameters = [part for part in self._parts if isinstance(part, Parameter)]
        super().__init__(format_message(self.message))

    @property
    def message(self) -> Template:
        """The message with its parameters as data, to be formatted or quoted in another."""
        return sum((t"{part}" for part in self._parts), t"")


class MissingDependencyError(ImportError):
    """An optional package is not installed. The message gives the install command."""


def escape_control_characters(text: str, keep: str = "") -> str:
    """Escape what a terminal would interpret, such as ``\\x1b``, except characters in ``keep``."""
    return _CONTROL_CHARACTERS.sub(
        lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text
    )


@contextmanager
def convert_read_errors(
    path: str | PathLike[str], *parser_errors: type[BaseException]
) -> Iterator[None]:
    """Raise operating system errors and ``parser_errors`` as an ``InputError`` about ``path``."""
    error_types: tuple[type[BaseException], ...] = (OSError, EOFError, zlib.error, *parser_errors)
    try:
        yield
    except InputError:
        raise
    except error_types as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {path}: {reason}.") from error
        detail = str(error).partition("\n")[0][:200]
        raise InputError(
            f"{path} is damaged, truncated or not in the format of its extension ({detail}). "
            "Export or copy it again."
        ) from error
