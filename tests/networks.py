"""Small networks for tests."""

import torch

from rawlift.models.cfat_config import CFATConfig
from rawlift.models.config import Config, Group
from rawlift.models.presets import build

CONFIGS = {
    "v3": Config(groups=(Group("aa", 32, 1), Group("a", 32, 2))),
    "v4": Config(groups=(Group("aa", 32, 2), Group("aa", 32, 2)), noise="variance"),
    "v4 with a skip": Config(groups=(Group("a", 16, 2), Group("a", 16, 4)), noise="stabilised", skip=True),
    "one shuffle": Config(groups=(Group("cac", 32, 2),), upsampler="shuffle", noise="stabilised", skip=True),
    "two shuffles": Config(
        groups=(Group("ca", 48, 2), Group("cc", 12, 2)), upsampler="shuffle", noise="none", skip=True
    ),
    "no kernel": Config(groups=(Group("aa", 16, 2),), window=4),
    "ablated": Config(
        groups=(Group("aa", 16, 2), Group("a", 16, 2)), deformable=False, directional=False, lau=(False,)
    ),
    "no sampling": Config(groups=(Group("aaca", 16, 2),), deformable=False),
    "pipeline": Config(groups=(Group("a", 16, 1, "raw"), Group("c", 8, 2, "rgb"), Group("a", 16, 2))),
}
SMALL_CFAT = CFATConfig(2, 16, 2, "ds", "rt", (2, 6), 4, 4, gate_squeeze=4, alpha=0.5, beta=1, drop_path=0, skip=True)


def stirred(config):
    """A network with no weight left at zero, so that every part shows in the result."""
    torch.manual_seed(0)
    model = build(config)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.03 * torch.randn_like(weight)
    return model


def relative_error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()
