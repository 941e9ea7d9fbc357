"""A report holds no attribute that identifies series, unless the user names it."""

import base64
import html
import re
import subprocess
import sys
import zlib

import numpy as np
import pandas as pd
import pytest

from randomnet import InputError, RandomNet, read, write_report

METER_COUNT = 60
INDICES = np.arange(METER_COUNT)
RNG = np.random.default_rng(0)
PERSONAL_COLUMNS = {
    "email": [f"person{index}@example.org" for index in INDICES],
    "billing": [f"landlord{index // 4}@example.org" for index in INDICES],
    "owner": [f"Company{index // 4}Ltd" for index in INDICES],
    "occupant": [f"Surname{index // 2}x" for index in INDICES],
    "konto": RNG.integers(10**8, 10**9, METER_COUNT),
    "legacy": np.where(INDICES % 7, RNG.integers(10**7, 10**8, METER_COUNT), np.nan),
    "reach": [f"+4179555{index:04}" for index in INDICES],
    "born": [f"19{30 + index}-04-17" for index in INDICES],
    "remark": [f"Ask for Neighbour{index}x" if index < 5 else None for index in INDICES],
    "latitude": RNG.uniform(47, 48, METER_COUNT).round(6),
}
DESCRIPTIVE_COLUMNS = {
    "heating": [
        f"Ask Plumber{index}x" if index < 2 else ("gas", "pump")[index % 2] for index in INDICES
    ],
    "floor_area": RNG.integers(40, 300, METER_COUNT),
    "roof_slope": RNG.uniform(0, 45, METER_COUNT).round(2),
}


def decode_page(path):
    """Return the page's text, followed by each of its payloads after decompression."""
    page = path.read_text("utf-8")
    pattern = r'-payload" type="text/plain">([^<]*)<'
    payloads = [zlib.decompress(base64.b64decode(text)) for text in re.findall(pattern, page)]
    assert len(payloads) == 4
    return html.unescape(page) + b"".join(payloads).decode("utf-8", "replace")


def make_readings(columns):
    hours = pd.date_range("2026-01-05", periods=96, freq="h")
    curves = np.outer(INDICES % 2 - 0.5, np.sin(2 * np.pi * hours.hour / 24))
    readings = pd.DataFrame({"meter": [f"m{index}" for index in INDICES], **columns})
    readings = readings.merge(pd.DataFrame({"time": hours}), how="cross")
    return readings.assign(kwh=np.random.default_rng(0).normal(5 + curves, 0.05).ravel())


@pytest.mark.parametrize("split", [None, "1d"])
@pytest.mark.parametrize("name", PERSONAL_COLUMNS)
def test_decoded_report_has_no_personal_values(tmp_path, name, split):
    readings = make_readings({name: PERSONAL_COLUMNS[name], **DESCRIPTIVE_COLUMNS})
    data = read(readings, id="meter", time="time", value="kwh", split=split)
    model, path = RandomNet(2).fit(data), tmp_path / "report.html"
    values = [str(value).removesuffix(".0") for value in readings[name].dropna().unique()]

    write_report(path, data, model)
    text = decode_page(path)
    assert [value for value in [*values, "Plumber"] if value in text] == []
    assert all(f'["{column}",[' in text for column in DESCRIPTIVE_COLUMNS)
    assert "“pump” (heating)" in text and '"m59"' in text

    write_report(path, data, model, attributes=[name])
    text = decode_page(path)
    assert all(value in text for value in values)


def test_command_line_includes_only_named_identifiers_and_no_skipped_text(tmp_path):
    readings = make_readings({name: PERSONAL_COLUMNS[name] for name in ("email", "occupant")})
    footer = "\nExported for (Dr) Jane Roe\nPhone 5550199\n"
    (tmp_path / "meters.csv").write_text(readings.to_csv(index=False) + footer)
    command = "cluster meters.csv -k 2 --report report.html --report-attribute occupant"
    arguments = [sys.executable, "-m", "randomnet", *command.split()]
    subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True)
    text = decode_page(tmp_path / "report.html")
    assert "Surname7x" in text and "Withheld as identifying" in text
    assert not re.search("example.org|Jane|5550199", text)


def test_unknown_attribute_name_is_rejected(tmp_path):
    data = read(make_readings({"email": PERSONAL_COLUMNS["email"]}))
    with pytest.raises(InputError, match=r"'mail', which is not an attribute.*email"):
        write_report(tmp_path / "report.html", data, RandomNet(2).fit(data), attributes="mail")
