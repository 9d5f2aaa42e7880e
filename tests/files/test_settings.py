from dataclasses import dataclass

import pytest

from rawlift import UsageError
from rawlift.files.settings import read_settings


@dataclass
class Inner:
    width: int = 1


@dataclass
class Outer:
    steps: int
    inner: Inner | None = None


def test_windows_file(tmp_path):
    (tmp_path / "a.toml").write_bytes(b"\xef\xbb\xbfsteps = 3\r\n[inner]\r\nwidth = 2\r\n")
    assert read_settings(tmp_path / "a.toml", Outer) == Outer(3, Inner(2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"stpes = 3", "unknown key 'stpes'"),
        (b"steps = 3\n[inner]\nwdith = 1", "unknown key 'inner.wdith'"),
        (b"", "'steps' is missing"),
        (b"steps = 'many'", "steps = 'many'"),
        (b"steps = ", "not valid TOML"),
        ("steps = 3".encode("utf-16"), "UTF-8"),
        (None, "No such file"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(UsageError, match=rf"a\.toml: .*{message}"):
        read_settings(tmp_path / "a.toml", Outer)
