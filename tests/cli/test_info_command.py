import json
import subprocess
import sys

import pytest
from rawfiles import patches, write_scene


def test_json(run, tmp_path):
    write_scene(tmp_path / "a.dng", patches(128), "GRBG")
    facts = json.loads(run("info", "a.dng", "--json").out)
    assert [facts[key] for key in ("width", "height", "pattern", "white")] == [384, 256, "GRBG", 16383]
    assert facts["noise"]["shot"] == pytest.approx(1e-4, rel=0.1)


def test_text_from_a_file_cannot_drive_the_terminal(run, tmp_path):
    write_scene(tmp_path / "a.dng", Model="Test \x1b[2J[bold]")
    assert "Camera   Test \\x1b[2J[bold]\n" in run("info", "a.dng").out


def test_a_dump_gets_its_layouts_and_then_its_noise(run, tmp_path):
    (tmp_path / "a.raw").write_bytes(bytes(800 * 480))
    flags = run("info", "a.raw").out.splitlines()[1].split()
    assert flags == ["--size", "640x480", "--pixel-format", "SRGGB10_CSI2P"]
    assert json.loads(run("info", "a.raw", "--json").out)["layouts"][0]["stride"] == 800
    assert "640x480 RGGB" in run("info", "a.raw", *flags).out


def test_help_and_info_load_nothing_slow(tmp_path):
    script = (
        "import sys; from rawlift.cli import main; main(['--help']); main(['info', sys.argv[1]]);"
        "sys.exit(', '.join({'torch', 'numba', 'rich'} & sys.modules.keys()) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", script, write_scene(tmp_path / "a.dng")], capture_output=True)
    assert result.returncode == 0 and b"Noise" in result.stdout, result.stderr
