import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from rawfiles import counts_of, mosaic_of, noisy, patches, retag, stored, write_scene

from rawlift.files.pictures import read_photo

posix = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits and signals")
COMMAND = [sys.executable, "-m", "rawlift", "develop"]
EXAMPLE = Path(__file__).parents[2] / "examples" / "noisy.dng"


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_the_example(run, tmp_path):
    assert run("develop", EXAMPLE, "-o", "clean.JPG", "--scale", 2).status == 0
    assert read_photo(tmp_path / "clean.JPG").shape == (800, 1200, 3)


def test_a_path_outside_ascii(run, tmp_path):
    write_scene(tmp_path / "写真/é [1].dng")
    result = run("develop", "写真/é [1].dng")
    assert result.status == 0 and "写真/é [1]-dng-rawlift.dng" in result.lines[0]
    assert stored(tmp_path / "写真/é [1]-dng-rawlift.dng").shape == (64, 96, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no such file"), (b"", "is empty"), (b"Dear diary" * 99, "not a camera RAW"), (b"II*\0\x08", "cut short")],
    ids=["missing", "empty", "text", "header"],
)
@pytest.mark.parametrize("command", ["develop", "info", "compare"])
def test_a_bad_file_gets_one_line(run, tmp_path, command, content, message):
    if content is not None:
        (tmp_path / "a.CR2").write_bytes(content)
    result = run(command, "a.CR2")
    assert result.status == 1 and len(result.lines) == 1
    assert result.lines[0].startswith("rawlift: a.CR2: ") and message in result.lines[0]
    assert len(files(tmp_path)) == (content is not None)


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ("--scale 3", "3"),
        ("--strength nan", "strength"),
        ("--crop 1,2", "crop"),
        ("--noise 1", "noise"),
        ("--format gif", "gif"),
        ("-o b.webp", "b.webp"),
        ("-o b.png --format jpg", "b.png"),
        ("-o b.jpg --linear", "linear"),
        ("-o a.dng --overwrite", "source"),
        ("--threads 0", "threads"),
        ("--device abacus", "abacus"),
        ("--colour", "--colour"),
    ],
)
def test_a_wrong_call_gets_one_line(run, tmp_path, flags, word):
    before = write_scene(tmp_path / "a.dng").read_bytes()
    result = run("develop", "a.dng", *flags.split())
    assert result.status == 2 and len(result.lines) == 1 and word in result.lines[0]
    assert files(tmp_path) == ["a.dng"] and (tmp_path / "a.dng").read_bytes() == before


def test_nothing_is_overwritten_unasked(run, tmp_path):
    write_scene(tmp_path / "a.dng")
    (tmp_path / "b.png").write_text("mine")
    assert run("develop", "a.dng", "-o", "b.png").status == 1 and (tmp_path / "b.png").read_text() == "mine"
    assert run("develop", "a.dng", "-o", "b.png", "--overwrite").status == 0
    assert read_photo(tmp_path / "b.png").shape == (64, 96, 3)


def test_a_batch_goes_on_past_bad_files_and_a_rerun_does_the_rest(run, tmp_path):
    good = write_scene(tmp_path / "a.dng").read_bytes()
    for name, content in {
        "a.CR2": good,
        "z.NeF": good,
        "cut.dng": good[:-9],
        "empty.ARW": b"",
        "._a.dng": b"x",
    }.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "notes.txt").write_text("x")
    write_scene(tmp_path / "sub/b.dng")
    assert run("develop", "a.dng", "-o", "named by hand.dng").status == 0
    before = files(tmp_path)

    result = run("develop", ".")
    assert result.status == 1 and result.lines[2].startswith("3 developed, 0 already there, 2 failed")
    cut, empty = sorted(result.lines[:2])
    assert "cut.dng: is cut short" in cut and "empty.ARW: is empty" in empty
    outputs = ["a-CR2-rawlift.dng", "a-dng-rawlift.dng", "z-NeF-rawlift.dng"]
    assert files(tmp_path) == sorted(before + outputs)

    (tmp_path / outputs[0]).unlink()
    written = (tmp_path / outputs[1]).stat().st_mtime_ns
    assert run("develop", ".", "--recursive").lines[2].startswith("2 developed, 2 already there, 2 failed")
    assert files(tmp_path) == sorted([*before, *outputs, "sub/b-dng-rawlift.dng"])
    assert (tmp_path / outputs[1]).stat().st_mtime_ns == written and (tmp_path / "a.dng").read_bytes() == good


@pytest.mark.parametrize("inputs", ["in -r", "in/x in/y", "in/*/A.DNG", "in/**/*.dng", "in/x/a.dng in/y/a.dng in/x"])
def test_the_same_name_in_two_folders(run, tmp_path, inputs):
    write_scene(tmp_path / "in/x/a.dng")
    write_scene(tmp_path / "in/y/a.dng")
    assert run("develop", *inputs.split(), "-o", "out", "--format", "JPEG").status == 0
    assert files(tmp_path / "out") == ["x/a-dng-rawlift.jpg", "y/a-dng-rawlift.jpg"]
    assert run("develop", *inputs.split(), "-o", "one.jpg").status == 2


def test_frames_of_a_dump(run, tmp_path):
    np.stack([counts_of(noisy(mosaic_of(patches() / n))) for n in (1, 2, 4)]).tofile(tmp_path / "clip.bin")
    (tmp_path / "s.toml").write_text('size = "96x64"\npixel_format = "SRGGB14"\nblack = 512')
    result = run("develop", ".", "--sensor", "s.toml", "--frames", "1-2", "--format", "tiff", "--linear", "-o", "out")
    assert result.status == 0 and sum("white balance estimated" in line for line in result.lines) == 1
    assert files(tmp_path / "out") == ["clip-bin-00001-rawlift.tiff", "clip-bin-00002-rawlift.tiff"]
    last = read_photo(tmp_path / "out/clip-bin-00002-rawlift.tiff") / 65535
    assert last.mean((0, 1)) == pytest.approx(patches().mean((0, 1)) / 4, rel=0.02)


def test_torchrun_shares_a_folder(tmp_path):
    for name in "bcde":
        write_scene(tmp_path / f"{name}.dng")
    (tmp_path / "a.dng").write_text("x")
    launch = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    command = [
        sys.executable,
        *launch.split(),
        "--local-addr",
        "127.0.0.1",
        "-m",
        "rawlift",
        "develop",
        ".",
        "-o",
        "out",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    result = subprocess.run(
        command, cwd=tmp_path, env=os.environ | loopback, capture_output=True, text=True, timeout=200
    )
    assert result.returncode == 1 and result.stderr.count("4 developed, 0 already there, 1 failed") == 1
    assert files(tmp_path / "out") == [f"{name}-dng-rawlift.dng" for name in "bcde"]


@posix
def test_a_header_over_the_limit_is_refused_cheaply(tmp_path):
    path = retag(write_scene(tmp_path / "a.dng"), ImageWidth=30000, ImageLength=30000)
    before = os.times()
    result = subprocess.run(["prlimit", f"--as={2 * 2**30}", *COMMAND, path], capture_output=True, text=True)
    assert result.returncode == 1 and "400 megapixels" in result.stderr and result.stderr.count("\n") == 1
    assert os.times().children_user - before.children_user < 1


@posix
@pytest.mark.parametrize("extension", ["dng", "tiff", "png", "jpg"])
def test_a_full_disk_leaves_the_earlier_output(run, tmp_path, extension):
    import resource

    write_scene(tmp_path / "a.dng", patches(64))
    assert run("develop", "a.dng", "-o", f"b.{extension}").status == 0
    before, limits = (tmp_path / f"b.{extension}").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 100, limits[1]))
    try:
        result = run("develop", "a.dng", "-o", f"b.{extension}", "--overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status == 1 and len(result.lines) == 1 and "cannot be written" in result.lines[0]
    assert files(tmp_path) == ["a.dng", f"b.{extension}"] and (tmp_path / f"b.{extension}").read_bytes() == before


@posix
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_an_interruption_leaves_everything_whole(tmp_path, name, status):
    source = write_scene(tmp_path / "a.dng", patches(600)).read_bytes()
    (tmp_path / "b.dng").write_text("earlier")
    with subprocess.Popen(
        [*COMMAND, "a.dng", "-o", "b.dng", "--overwrite"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # Background jobs start with it ignored.
    ) as process:
        while len(files(tmp_path)) == 2 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(getattr(signal, name))
        assert b"Traceback" not in process.communicate(timeout=100)[1] and process.returncode == status
    assert (tmp_path / "a.dng").read_bytes() == source and (tmp_path / "b.dng").read_text() == "earlier"
    assert [file for file in files(tmp_path) if name != "SIGKILL" or file[0] != "."] == ["a.dng", "b.dng"]
