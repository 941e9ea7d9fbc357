import sys
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from randomnet.cli import main
from randomnet.errors import MissingDependencyError
from tests.shapes import make_clusters


class CommandResult(NamedTuple):
    status: object  # The exit code, or the error message that was passed to sys.exit.
    out: str
    err: str

    @property
    def table(self):
        return pl.read_csv(self.out.encode(), infer_schema=False)


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capfd):
    """Run the command line in this process, in a directory with meters of three classes."""
    series, _ = make_clusters([14, 10, 6], length=24)
    table = pl.from_numpy(series, [f"2026-01-{day + 1:02}" for day in range(24)])
    table.insert_column(0, pl.Series("meter", [f"{index:03}" for index in range(30)]))
    table.write_csv(tmp_path / "meters.csv")
    np.save(tmp_path / "meters.npy", series)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(main, "install_signal_handlers", lambda: None)

    def run_command(arguments):
        monkeypatch.setattr(sys, "argv", ["randomnet", *arguments.split()])
        monkeypatch.setattr(sys, "stderr", sys.stderr)
        with pytest.raises(SystemExit) as exit_info:
            main.main()
        if isinstance(exit_info.value.__context__, MissingDependencyError):
            raise exit_info.value.__context__
        return CommandResult(exit_info.value.code, *capfd.readouterr())

    return run_command
