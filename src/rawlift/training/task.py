"""The UDDSFormer paper's tasks, in its own words: what goes in, what is supervised on the way, and what comes out."""

from dataclasses import dataclass, replace
from typing import Literal

from rawlift.errors import require
from rawlift.models.config import Config
from rawlift.models.presets import task_groups

Loss = Literal["dn", "dm", "sr"]


@dataclass(frozen=True)
class Task:
    in_type: Literal["raw", "noisy_raw", "lr_raw", "noisy_lr_raw"] = "noisy_lr_raw"
    mid_type: tuple[Literal["lr_raw", "lr_rgb", "lr_linrgb", "raw"], ...] = ()
    out_type: Literal["raw", "rgb", "linrgb"] = "rgb"
    noise_model: Literal["gaussian", "gp"] = "gaussian"
    """With "gp" every picture is camera-linear, and with "gaussian" sRGB, whichever name it goes by."""
    sigma: float = 10
    scale: Literal[2, 4] = 2
    """Of an input that is "lr"."""
    losses: tuple[Loss, ...] = ("dn", "dm", "sr")
    """The switches of Eq. 15 that are on."""

    def __post_init__(self) -> None:
        require(0 <= self.sigma <= 255, "sigma must be from 0 to 255")
        require((self.in_type, self.out_type) != ("raw", "raw"), "raw to raw leaves nothing to do")
        for name in self.mid_type:
            reduced, ends_in_rgb = "lr" in self.in_type, self.out_type != "raw"
            fits = {"lr_raw": reduced, "raw": ends_in_rgb and self.in_type != "raw"}.get(name, reduced and ends_in_rgb)
            require(fits, f"{name} does not lie between {self.in_type} and {self.out_type}")

    @property
    def protocol(self) -> str:
        return "gp" if self.noise_model == "gp" else f"sigma{self.sigma * ('noisy' in self.in_type):g}"

    def shape(self, config: Config) -> Config:
        """The network for this task, with the switches of `config`, and its groups if it has its own."""
        scale = self.scale if "lr" in self.in_type else 1
        middle = [("rgb" if "rgb" in name else "raw", scale > 1 and "lr" not in name) for name in self.mid_type]
        paper = Config(task_groups(scale, self.out_type != "raw", middle))
        shaped = replace(config, noise="variance" if self.noise_model == "gp" else "gaussian")
        shaped = shaped if "noisy" in self.in_type else replace(shaped, noise="none")
        shaped = replace(shaped, groups=paper.groups) if config.groups == Config().groups else shaped
        require(shaped.outputs == paper.outputs, "the model's groups do not predict what the task names")
        require(any(self.switches(shaped)), "none of the losses belongs to a prediction of this task")
        return shaped

    def switches(self, config: Config) -> list[bool]:
        """For each prediction, whether its loss counts."""
        return [
            ("sr" if scale > 1 else "dn" if kind == "raw" else "dm") in self.losses for kind, scale in config.outputs
        ]
