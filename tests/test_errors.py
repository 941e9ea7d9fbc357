import inspect
import pickle
from dataclasses import fields

import pytest

from randomnet import InputError, read
from randomnet.errors import Parameter, format_flag, format_message
from randomnet.io.settings import Settings


@pytest.mark.parametrize(
    ("parameter", "flag", "argument"),
    [
        (Parameter("resample", "1h"), "--resample 1h", 'resample="1h"'),
        (Parameter("split", 24), "--split 24", "split=24"),
        (Parameter("id", "my meter"), "--id 'my meter'", 'id="my meter"'),
        (Parameter("header_rows"), "--header-rows", "header_rows="),
        (Parameter("day_first", True), "--day-first", "day_first=True"),
        (Parameter("day_first", False), "--month-first", "day_first=False"),
        (Parameter("n_clusters", 3), "-k 3", "n_clusters=3"),
    ],
)
def test_parameters_are_formatted_for_each_interface(parameter, flag, argument):
    cause = InputError(t"{'a.csv'!r} has {1200:,} rows. Pass {parameter}.")
    error = pickle.loads(pickle.dumps(InputError(t"File 1: {cause.message}")))
    prefix = "File 1: 'a.csv' has 1,200 rows. Pass"
    assert error.parameters == [parameter]
    assert error.args == (str(error),) == (f"{prefix} {argument}.",)
    assert format_message(error.message, format_flag) == f"{prefix} {flag}."


def test_read_documents_every_option():
    names = [option.name for option in fields(Settings)]
    assert list(inspect.signature(read).parameters) == ["source", *names]
    assert all(f"\n{name} : " in read.__doc__ for name in names)
