"""The progress bar, with a fake clock."""

import io
import sys
from types import SimpleNamespace

import pytest

from bayesreg import BayesianLogit
from bayesreg._runtime import progress
from bayesreg.datasets import load_demonsnacks


class Terminal(io.StringIO):
    def isatty(self):
        return True


def is_bar_shown(monkeypatch, stream, verbose, seconds):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr(sys, "stderr", stream)
    bar = progress.Progress(verbose)
    clock.monotonic = lambda: seconds
    bar.update("sampling", 0.5)
    bar.close()
    return "sampling" in stream.getvalue()


@pytest.mark.parametrize(
    ("stream", "verbose", "seconds", "expected"),
    [
        (Terminal, None, 1, False),
        (Terminal, None, 3, True),
        (Terminal, False, 100, False),
        (io.StringIO, None, 100, False),
        (io.StringIO, True, 0, True),
    ],
)
def test_progress_visibility_depends_on_verbose_terminal_and_delay(
    monkeypatch, stream, verbose, seconds, expected
):
    assert is_bar_shown(monkeypatch, stream(), verbose, seconds) == expected


@pytest.mark.parametrize(("shell", "expected"), [(SimpleNamespace(kernel=1), True), (None, False)])
def test_progress_is_shown_only_with_running_ipython_kernel(monkeypatch, shell, expected):
    monkeypatch.setitem(sys.modules, "ipykernel", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    assert is_bar_shown(monkeypatch, io.StringIO(), None, 3) == expected


def test_is_interactive_closed_stderr_is_false(monkeypatch):
    stream = io.StringIO()
    stream.close()
    monkeypatch.setattr(sys, "stderr", stream)
    assert not progress._is_interactive()


@pytest.mark.parametrize("verbose", [None, True, False])
def test_fit_without_terminal_shows_progress_only_if_verbose(capsys, verbose):
    snacks = load_demonsnacks()
    BayesianLogit(verbose=verbose, random_state=0).fit(snacks[["Sugars"]], snacks.Calories > 137)
    out, err = capsys.readouterr()
    assert not out
    assert ("%|" in err) if verbose else not err
