"""Where the agent starts in an ordinary process, which it only observes."""

from __future__ import annotations

import sys
from _thread import _count

from glowplug._agent import native
from glowplug._agent.installed import is_installed
from glowplug._agent.messages import journal, take_order
from glowplug._agent.observe import bytecode
from glowplug._agent.observe.observer import Observer
from glowplug._agent.observe.pack import use_pack
from glowplug._agent.observe.patches import PatchWatch
from glowplug._agent.protocol import Observing, ResumeFailed, Run, Unrepeatable
from glowplug._agent.system import namespace_of, to_text


def why_start_up_cannot_be_repeated() -> str:
    """A snapshot starts as this interpreter did, so whatever ran here would run there."""
    for name, module in sys.modules.items():
        file = namespace_of(module).get("__file__")
        if isinstance(file, str) and not is_installed(file):
            return f"Python runs your own module {name} as it starts"
    if sys.gettrace() or sys.getprofile() or _count():
        return "a .pth file starts a tracer or a thread as Python starts"
    return ""


def start() -> None:
    order = take_order()
    if not isinstance(order, Run):
        return
    observation = order.launch.observation
    native.open_journal(observation.journal)
    _, why, path, error = native.take_order()
    if why:
        journal(ResumeFailed(why, to_text(path), error))
    journal(Observing())
    if obstacle := why_start_up_cannot_be_repeated():
        journal(Unrepeatable(obstacle))
    bytecode.use_cache(observation.bytecode)
    use_pack(observation.pack)
    patches = PatchWatch()
    native.watch_variables(Observer(observation, patches, is_ordinary=True).note_variable)
    patches.watch_all(sys.modules)
    native.watch_effects(None, order.launch.fds)
