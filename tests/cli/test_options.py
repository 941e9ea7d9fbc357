"""The Click declarations, and the process setup that the commands share."""

import inspect
from unittest.mock import Mock

import pytest

import randomnet
from randomnet.cli.main import app
from randomnet.errors import Parameter, format_flag

READ_PARAMETERS = list(inspect.signature(randomnet.read).parameters)[1:]


def test_inspect_has_no_options_but_the_keyword_parameters_of_read():
    names = [parameter.name for parameter in app.commands["inspect"].params]
    assert sorted(names) == sorted(["files", *READ_PARAMETERS])


@pytest.mark.parametrize("command", [name for name in app.commands if name != "demo"])
def test_read_parameters_have_the_flags_that_error_messages_name(command):
    options = {option.name: option for option in app.commands[command].params}
    for name in READ_PARAMETERS:
        assert options[name].opts == [format_flag(Parameter(name))]
        if options[name].secondary_opts:
            assert options[name].secondary_opts == [format_flag(Parameter(name, False))]


def test_only_specified_options_are_passed_to_read(run_cli, monkeypatch):
    read = Mock(side_effect=KeyboardInterrupt)
    monkeypatch.setattr(inspect.getmodule(randomnet.read), "read", read)
    assert run_cli("inspect meters.csv --id a --id b --no-header --split 1d").status == 130
    assert read.call_args.kwargs == {"id": ["a", "b"], "header": False, "split": "1d"}
