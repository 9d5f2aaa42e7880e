import numpy as np
import pytest
from scipy.io import savemat

from rawlift import InputError
from rawlift.files.datasets import Entry, find_set, pair_folders, read_entry

# The folder to name, the photo, its reduction at x2, and files that must be passed over.
LAYOUTS = {
    "DIV2K": (
        "DIV2K_valid_HR",
        "DIV2K_valid_HR/0801.png",
        "DIV2K_valid_LR_bicubic/X2/0801x2.png",
        ["DIV2K_valid_LR_bicubic/X4/0801x4.png", "DIV2K_train_HR/0001.png"],
    ),
    "EDSR": ("Set5", "Set5/HR/baby.png", "Set5/LR_bicubic/X2/babyx2.png", ["Set5/LR_bicubic/X3/babyx3.png"]),
    "BasicSR": (
        "Set5",
        "Set5/GTmod12/baby.png",
        "Set5/LRbicx2/baby.png",
        ["Set5/original/baby.png", "Set5/LRbicx4/baby.png"],
    ),
    "SelfExSR": (
        "Urban100",
        "Urban100/image_SRF_2/img_001_SRF_2_HR.png",
        "Urban100/image_SRF_2/img_001_SRF_2_LR.png",
        ["Urban100/image_SRF_4/img_001_SRF_4_HR.png", "Urban100/image_SRF_2/img_001_SRF_2_SRCNN.png"],
    ),
    "flat": ("Kodak", "Kodak/kodim01.PNG", None, ["Kodak/._kodim01.PNG", "Kodak/Thumbs.db"]),
    "PixelShift200": (
        "ps",
        "ps/mat/pixelshift_1_rggb.mat",
        None,
        ["ps/metadata.mat", "ps/preview/pixelshift_1_srgb.jpg"],
    ),
}


def touch(folder, *names):
    for name in filter(None, names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_usual_layouts(tmp_path, layout):
    folder, photo, small, others = LAYOUTS[layout]
    touch(tmp_path, photo, small, *others)
    assert find_set(tmp_path / folder, 2) == [Entry(tmp_path / photo, small and tmp_path / small)]


def test_training_and_validation_photos_are_not_mixed(tmp_path):
    touch(tmp_path, "DIV2K_train_HR/0001.png", "DIV2K_valid_HR/0801.png")
    with pytest.raises(InputError, match="both DIV2K_train_HR and DIV2K_valid_HR"):
        find_set(tmp_path, 2)


def test_a_photo_without_a_partner_is_named(tmp_path):
    touch(tmp_path, "a/1.png", "a/2.png", "b/1x2.png")
    with pytest.raises(InputError, match=r"2\.png: has no partner"):
        pair_folders(tmp_path / "a", tmp_path / "b", 2)


def test_pixel_shift_files_find_their_own_camera(tmp_path):
    cameras = {f"pixelshift_{n}": {"colormatrix": np.eye(3), "red_gain": [n], "blue_gain": [1.5]} for n in (1, 10)}
    savemat(tmp_path / "metadata.mat", {"metadatas": cameras})
    savemat(
        tmp_path / "pixelshift_10_rggb.mat", {"rggb": np.tile(np.array([16383, 0, 16383, -5], np.int16), (4, 4, 1))}
    )
    photo = read_entry(Entry(tmp_path / "pixelshift_10_rggb.mat"), 2)
    assert photo.pixels[0, 0].tolist() == [65535, 32768, 0]
    assert photo.camera[1].tolist() == [10, 1, 1.5]
