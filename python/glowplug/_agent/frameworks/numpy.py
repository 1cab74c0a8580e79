from __future__ import annotations

from typing import Any

from glowplug._agent.frameworks.adapter import Adapter


class Numpy(Adapter):
    def generator_state(self, module: Any) -> object:
        _, key, *position = module.get_state()
        return key.tobytes(), position

    def has_private_generator(self, module: Any, values: list[object]) -> bool:
        kinds = id(module.Generator), id(module.RandomState)
        return any(id(type(value)) in kinds and value is not module.mtrand._rand for value in values)

    def refresh(self, module: Any) -> None:
        module.seed()
