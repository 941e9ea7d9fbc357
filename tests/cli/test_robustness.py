"""Closed streams, failed outputs, signals and terminal control characters."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from randomnet.report import page

COMMAND = [sys.executable, "-m", "randomnet"]
CONTROL_SEQUENCE = "\x1b[31m\x07\x9b2J"
ESCAPED_SEQUENCE = r"\x1b[31m\x07\x9b2J"
posix_only = pytest.mark.skipif(
    sys.platform == "win32", reason="needs POSIX signals, pipes or terminals"
)

# Simulates a long fit on an input that has been spilled to a temporary file.
BLOCKING_SCRIPT = """
import sys
import randomnet.cli.describe, randomnet.series.storage
from randomnet.cli.main import main

def wait_for_stdin(data):
    print("reading is done", flush=True)
    sys.stdin.readline()
    sys.exit(0)

randomnet.series.storage.MEMORY_BYTES = 0
randomnet.cli.describe.describe_collection = wait_for_stdin
main()
"""


@pytest.fixture
def broken_pipe():
    """A pipe whose read end is closed, as after ``| head``."""
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("arguments", ["cluster meters.csv", "predict m.npz meters.csv"])
def test_labels_are_written_if_the_report_fails(run_cli, monkeypatch, arguments):
    def raise_memory_error(*_, **__):
        raise MemoryError

    run_cli("cluster meters.csv --save m.npz")
    monkeypatch.setattr(page, "write_report", raise_memory_error)
    assert "out of memory" in run_cli(f"{arguments} -o labels.csv --report r.html").status
    assert pl.read_csv("labels.csv").height == 30


def test_labels_are_written_if_stderr_is_a_broken_pipe(run_cli, broken_pipe):
    command = [*COMMAND, "cluster", "meters.csv", "-o", "labels.csv"]
    subprocess.run(command, stdout=broken_pipe, stderr=broken_pipe, check=True)
    assert pl.read_csv("labels.csv").height == 30


@pytest.mark.parametrize(
    "arguments",
    ["cluster meters.csv --save m.npz", pytest.param("inspect meters.csv", marks=posix_only)],
)
def test_broken_stdout_pipe_is_not_an_error(run_cli, broken_pipe, arguments):
    process = subprocess.run(
        [*COMMAND, *arguments.split()], stdout=broken_pipe, stderr=subprocess.PIPE
    )
    assert b"Error" not in process.stderr
    assert Path("m.npz").exists() == ("--save" in arguments)


@posix_only
def test_closed_standard_descriptors(run_cli):
    def run_in_shell(arguments):
        return subprocess.run(
            ["sh", "-c", f'"$@" {arguments}', "sh", *COMMAND], capture_output=True
        )

    assert run_in_shell("cluster meters.csv -o labels.csv <&- >&- 2>&-").returncode == 0
    assert pl.read_csv("labels.csv").height == 30
    last_line = run_in_shell("cluster meters.csv >&-").stderr.splitlines()[-1]
    assert last_line.startswith(b"Error: Cannot write to standard output")


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGHUP", "SIGTERM", "nohup"])
def test_signal_leaves_no_temporary_file(run_cli, tmp_path_factory, broken_pipe, signal_name):
    temporary_directory = tmp_path_factory.mktemp("temporary")
    command = ["nohup"] * (signal_name == "nohup") + [sys.executable, "-c", BLOCKING_SCRIPT]
    with subprocess.Popen(
        [*command, "inspect", "meters.csv"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=broken_pipe,
        env=os.environ | {"TMPDIR": str(temporary_directory)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        assert list(temporary_directory.iterdir())
        process.send_signal(getattr(signal, signal_name, signal.SIGHUP))
        if signal_name == "nohup":
            process.communicate(b"\n")
        else:
            process.wait()
    assert process.returncode == (0 if signal_name == "nohup" else 130)
    assert not list(temporary_directory.iterdir())


@pytest.fixture
def control_character_file(run_cli):
    table = pl.read_csv("meters.csv", infer_schema=False)
    table = table.with_columns(meter=CONTROL_SEQUENCE + pl.col("meter"))
    table.rename({"meter": f"id{CONTROL_SEQUENCE}"}).write_csv("control.csv")


def test_control_characters_are_escaped_in_messages(run_cli, control_character_file):
    inspect_result = run_cli("inspect control.csv")
    assert f"{ESCAPED_SEQUENCE}000" in inspect_result.out
    cluster_result = run_cli("cluster control.csv")
    assert f"id{ESCAPED_SEQUENCE}" in cluster_result.err
    # A pipe or a file gets the id unescaped.
    assert cluster_result.table[0, 0] == f"{CONTROL_SEQUENCE}000"
    failed_process = subprocess.run(
        [*COMMAND, "inspect", "control.csv", "--id", "x"], capture_output=True
    )
    assert f"id{ESCAPED_SEQUENCE}".encode() in failed_process.stderr
    assert not set("\x1b\x07\x9b") & set(
        inspect_result.out + cluster_result.err + failed_process.stderr.decode()
    )


@posix_only
def test_control_characters_are_escaped_in_labels_on_a_terminal(
    run_cli, control_character_file, monkeypatch
):
    master_fd, slave_fd = os.openpty()
    with os.fdopen(slave_fd, "w") as stream, os.fdopen(master_fd, "rb") as terminal_output:
        monkeypatch.setattr(sys, "stdout", stream)
        assert run_cli(f"similar control.csv -n 1 --to {CONTROL_SEQUENCE}000").status == 0
        assert terminal_output.readline().startswith(f"id{ESCAPED_SEQUENCE},".encode())
        assert terminal_output.readline().startswith(ESCAPED_SEQUENCE.encode())
