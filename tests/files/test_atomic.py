import errno

import pytest

from rawlift import OutputError
from rawlift.files.atomic import atomic_write


def test_replaces_only_when_asked(tmp_path):
    path = tmp_path / "new" / "a.bin"
    with atomic_write(path, overwrite=False) as file:
        file.write(b"one")
        assert not path.exists()
    with pytest.raises(OutputError, match="already exists"), atomic_write(path, overwrite=False):
        pass
    with atomic_write(path, overwrite=True) as file:
        file.write(b"two")
    assert path.read_bytes() == b"two"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "No space left on device"), OutputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_failure_keeps_the_old_file(tmp_path, fault, raised):
    path = tmp_path / "a.bin"
    path.write_bytes(b"old")
    with pytest.raises(raised), atomic_write(path, overwrite=True) as file:
        file.write(b"half")
        raise fault
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_file_that_appears_meanwhile_is_kept(tmp_path):
    path = tmp_path / "a.bin"
    with pytest.raises(OutputError, match="already exists"), atomic_write(path, overwrite=False):
        path.write_bytes(b"theirs")
    assert path.read_bytes() == b"theirs"
