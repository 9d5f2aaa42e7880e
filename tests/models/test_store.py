import pytest
import torch
from networks import CONFIGS, stirred
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import rawlift
from rawlift.models.catalogue import describe_weights
from rawlift.models.store import resolve_raw, save_model


@pytest.fixture
def saved(tmp_path):
    save_model(stirred(CONFIGS["v4"]), tmp_path / "net.safetensors", {"steps": 7})
    return tmp_path / "net.safetensors"


def test_a_model_comes_back_with_its_record(saved):
    model = rawlift.load_model(saved)
    assert model.config == CONFIGS["v4"]
    torch.testing.assert_close(model.state_dict(), stirred(CONFIGS["v4"]).state_dict(), rtol=1e-3, atol=1e-6)
    assert describe_weights(saved)["training"] == {"steps": 7}


def test_one_changed_weight_is_noticed(saved):
    data = saved.read_bytes()
    saved.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(rawlift.ModelError, match="damaged"):
        rawlift.load_model(saved)


def test_a_later_format_asks_for_an_upgrade(saved):
    with safe_open(saved, "numpy") as file:
        metadata = file.metadata() | {"version": "2"}
    save_file(load_file(saved), saved, metadata)
    with pytest.raises(rawlift.ModelError, match="newer rawlift"):
        rawlift.load_model(saved)


def test_a_pickle_is_not_loaded(tmp_path):
    torch.save({}, tmp_path / "net.pt")
    with pytest.raises(rawlift.ModelError, match="cannot be read"):
        rawlift.load_model(tmp_path / "net.pt")


def test_a_model_must_fit_the_scale(saved):
    assert resolve_raw(saved, None).scale == 2
    with pytest.raises(rawlift.UsageError, match="for scale 2, not 4"):
        resolve_raw(saved, 4)
