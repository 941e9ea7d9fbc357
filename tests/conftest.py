"""Report a test as skipped if it fails because an optional package is not installed."""

from importlib.util import find_spec

import numpy as np
import pytest

_MESSAGES_BY_PACKAGE = {"pymetis": "needs PyMetis", "torch": "needs PyTorch"}
_SKIP_REASONS = [
    message for package, message in _MESSAGES_BY_PACKAGE.items() if not find_spec(package)
]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.excinfo:
        # The message is in the exception chain, or in the output of a command or a doctest.
        error, texts = call.excinfo.value, [report.capstdout, report.capstderr]
        while error:
            texts += [str(error), str(getattr(error, "stderr", ""))]
            error = error.__context__
        for reason in _SKIP_REASONS:
            if any(reason in text for text in texts):
                report.outcome, report.longrepr = "skipped", (*item.location[:2], reason)
    return report


@pytest.fixture
def rng():
    return np.random.default_rng(0)
