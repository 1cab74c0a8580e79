from __future__ import annotations

from typing import Any

from glowplug._agent.frameworks.adapter import Adapter


class Numpy(Adapter):
    def generator_state(self, module: Any) -> object:
        _, key, *position = module.get_state()
        return key.tobytes(), position

    def is_private_generator(self, module: Any, value: object) -> bool:
        return type(value) in (module.Generator, module.RandomState) and value is not module.mtrand._rand

    def refresh(self, module: Any) -> None:
        module.seed()
