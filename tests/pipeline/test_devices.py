import threading

import torch

import rawlift
from rawlift.ops import current_backend, use_backend
from rawlift.pipeline.devices import placed


def test_one_lasting_thread_drives_a_gpu_with_its_callers_backend(monkeypatch):
    model, calls = rawlift.create_model("uddsformer-v3"), []

    def forward(_, x):
        calls.append((threading.current_thread(), x.device.type, current_backend(), torch.is_grad_enabled()))
        return torch.zeros(1)

    monkeypatch.setattr(type(model), "forward", forward)
    for backend in "float32", "bfloat16":
        with use_backend(backend), placed(model, torch.device("meta")) as run:
            run(torch.zeros(1))
    thread = calls[0][0]
    assert calls == [(thread, "meta", "float32", False), (thread, "meta", "bfloat16", False)]
    assert thread.is_alive() and thread is not threading.current_thread()
