"""1,000 seeded truncations and byte changes. Each gives a whole picture, or one line and no file."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from rawfiles import counts_of, gain_map, mosaic_of, noisy, opcode_list, patches, warp, write_scene

from rawlift.files.pictures import read_photo

SENSOR = (
    b'size = "48x32"\npixel_format = "SRGGB14"\nblack = [512, 512, 512, 512]\nwhite = 16383\nwb = [2.0, 1.0, 1.6]\n'
)


def damaged(data, header, rng):
    if rng.random() < 0.25:
        return data[: rng.integers(len(data))]
    changed = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        place = rng.integers(header if rng.random() < 0.9 else len(data))
        changed[place] = rng.choice([0, 255, rng.integers(256), rng.integers(48, 58), changed[place] ^ 1])
    return bytes(changed)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("name", "count"), [("a.dng", 500), ("a.raw", 100), ("s.toml", 250), ("w.safetensors", 150)])
def test_damage(run, tmp_path, name, count):
    lists = {
        "OpcodeList2": opcode_list(gain_map(np.ones((2, 2)), (0, 0, 32, 48), 1)),
        "OpcodeList3": opcode_list(warp()),
    }
    tags = {"ActiveArea": [0, 0, 32, 48], "DefaultCropSize": [44, 30], "NoiseProfile": [1e-4, 1e-7], "Orientation": 1}
    write_scene(tmp_path / "a.dng", patches(16), **lists, **tags)
    counts_of(noisy(mosaic_of(patches(16)))).tofile("a.raw")
    Path("s.toml").write_bytes(SENSOR)
    Path("w.safetensors").write_bytes(files("rawlift.models").joinpath("weights/fast-x1.safetensors").read_bytes())
    arguments = {"a.dng": ["a.dng"], "w.safetensors": ["a.dng", "--model", name]}.get(
        name, ["a.raw", "--sensor", "s.toml"]
    )
    data, inputs, rng = Path(name).read_bytes(), set(tmp_path.iterdir()), np.random.default_rng(0)
    header = {"a.dng": len(data) - 2 * 32 * 48, "w.safetensors": 8 + int.from_bytes(data[:8], "little")}.get(
        name, len(data)
    )

    statuses = set()
    for trial in range(count):
        Path(name).write_bytes(changed := damaged(data, header, rng))
        output = tmp_path / ("out.dng", "out.png")[trial % 2]
        result = run("develop", *arguments, "-o", output)
        statuses.add(result.status)
        if result.status == 0:
            assert len(changed) == len(data) or name == "s.toml", trial
            assert read_photo(output).size
            output.unlink()
        else:
            errors = [line for line in result.lines if not line.startswith(("a.raw: ", "a.dng: "))]
            assert len(errors) == 1 and errors[0].startswith("rawlift: "), (trial, result.lines)
        assert set(tmp_path.iterdir()) == inputs, trial
    assert statuses == {1} if name == "w.safetensors" else 0 in statuses and len(statuses) > 1
