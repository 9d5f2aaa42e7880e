from types import SimpleNamespace

import pytest

from rawlift.cli import main


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """Run the command in `tmp_path`, and return its status, its output and the lines of its stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        lines = [line for line in err.splitlines() if not line.startswith("Compiling")]
        return SimpleNamespace(status=status, out=out, lines=lines)

    return run
