"""The loggers that imports create and configure, and what they log."""

from __future__ import annotations

from posix import write
from typing import Any, Callable

from glowplug._agent.hooks import Hook
from glowplug._agent.preload.graph import Check, Effect, Step
from glowplug._agent.preload.streams import FollowStream, stream_name
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import Event, SetRootLogger
from glowplug._agent.system import calling_frame

LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "critical": 50}
PRISTINE = {"level": 0, "propagate": True, "disabled": False, "handlers": [], "filters": []}


def settings_of(logger: Any) -> dict[str, Any]:
    settings = {name: getattr(logger, name) for name in PRISTINE}
    return {name: list(value) if isinstance(value, list) else value for name, value in settings.items()}


def change_settings(logger: Any, before: dict[str, Any], after: dict[str, Any]) -> None:
    """Applies the difference alone, so that what the program has set in between stays."""
    for name, value in after.items():
        if isinstance(value, list):
            items = getattr(logger, name)
            items[:] = [item for item in items if item in value or item not in before[name]]
            items.extend(item for item in value if item not in before[name] and item not in items)
        elif value != before[name]:
            setattr(logger, name, value)
    if after["level"] != before["level"]:
        logger.manager._clear_cache()


class Configure(Effect):
    def __init__(self, logger: Any, before: dict[str, Any], after: dict[str, Any]) -> None:
        self.logger, self.before, self.after = logger, before, after

    def undo(self) -> None:
        if self.after is not self.before:
            change_settings(self.logger, self.after, self.before)

    def redo(self) -> None:
        change_settings(self.logger, self.before, self.after)


class Create(Configure):
    def redo(self) -> None:
        logger = self.logger
        manager = logger.manager
        existing = manager.loggerDict.get(logger.name)
        if hasattr(existing, "handlers"):
            logger.__dict__ = existing.__dict__  # the program got there first: two objects, one logger
        else:
            manager.loggerDict[logger.name] = logger
            if existing is not None:
                manager._fixupChildren(existing, logger)
            manager._fixupParents(logger)
        if self.after is not self.before:
            super().redo()


class Log(Effect):
    def __init__(self, logger: Any, level: int, message: object, arguments: tuple[object, ...]) -> None:
        self._logger, self._level, self._message, self._arguments = logger, level, message, arguments
        frame = calling_frame()
        while frame and frame.f_globals.get("__name__") == "logging":
            frame = frame.f_back
        self._place = (frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name) if frame else ("", 0, "")

    def redo(self) -> None:
        logger = self._logger
        if logger.isEnabledFor(self._level):
            file, line, function = self._place
            logger.handle(
                logger.makeRecord(logger.name, self._level, file, line, self._message, self._arguments, None, function)
            )


class HandlersAsked(Check):
    """Libraries add a handler of their own if the root logger has none."""

    changed_by = ("basicConfig", "addHandler", "removeHandler", "dictConfig", "fileConfig")

    def __init__(self, root: Any, had_handlers: bool) -> None:
        self._root, self._had_handlers = root, had_handlers

    def objection(self) -> str:
        is_same = bool(self._root.handlers) == self._had_handlers
        return "" if is_same else "the root logger's handlers are not what it found"


class Deaf:
    """Stands for the program's handler. A record that reached it would be lost, so its module is left out."""

    level = 0

    def handle(self, _record: object) -> None:
        write(1, b"a log record")


class Loggers(Tracker):
    def __init__(self, record: Callable[[Effect], None]) -> None:
        super().__init__(record)
        self._logging: Any = None
        self._settings: dict[Any, dict[str, Any]] = {}
        self._created: list[Create] = []
        self._handlers_seen: set[int] = set()

    def loaded(self, name: str, module: Any) -> None:
        if name != "logging":
            return
        self._logging = module
        self._loggers = module.Logger.manager.loggerDict
        self._initial = dict(self._loggers)
        for logger in [module.root, *self._real_loggers()]:
            self._settings[logger] = settings_of(logger)
        self.hooks.append(Hook(module.Manager, "getLogger", after=self._after_get_logger))
        self.hooks.append(Hook(module.Logger, "log", self._hold_back))
        self._root_at_first = settings_of(module.root)
        self.hooks.append(Hook(module.Logger, "hasHandlers", self._on_asking_for_handlers))
        self.hooks.append(Hook(module, "basicConfig", lambda **_options: self._on_asking_for_handlers(module.root)))
        for method, level in LEVELS.items():
            self.hooks.append(Hook(module.Logger, method, self._hold_back_at(level)))

    def replay(self, event: Event) -> None:
        if isinstance(event, SetRootLogger) and self._logging is not None:
            root = self._logging.root
            root.setLevel(event.level)
            root.handlers[:] = [Deaf()] * event.has_handler
            self._settings[root] = settings_of(root)

    def _on_asking_for_handlers(self, logger: Any) -> None:
        while logger.parent and logger.propagate and not logger.handlers:
            logger = logger.parent
        if logger is self._logging.root:
            self.record(HandlersAsked(logger, bool(self._settings[logger]["handlers"])))

    def _real_loggers(self) -> list[Any]:
        return [logger for logger in self._loggers.values() if hasattr(logger, "handlers")]

    def _after_get_logger(self, _arguments: object, logger: Any) -> None:
        if logger is not None and logger not in self._settings:
            self._settings[logger] = PRISTINE
            self._created.append(Create(logger, PRISTINE, PRISTINE))
            self.record(self._created[-1])

    def _hold_back_at(self, level: int) -> Callable[..., tuple[None] | None]:
        return lambda logger, *arguments, **options: self._hold_back(logger, level, *arguments, **options)

    def _hold_back(
        self, logger: Any, level: int, msg: object, *arguments: object, **options: Any
    ) -> tuple[None] | None:
        if options and logger.isEnabledFor(level):
            return None  # too rich to repeat; if it prints, the module is left out
        self.record(Log(logger, level, msg, arguments))
        return (None,)

    def leftovers(self, step: Step) -> list[Effect]:
        if self._logging is None:
            return []
        for creation in self._created:
            if settings_of(creation.logger) != PRISTINE:
                self._settings[creation.logger] = creation.after = settings_of(creation.logger)
        self._created = []
        effects: list[Effect] = []
        for logger, before in self._settings.items():
            after = settings_of(logger)
            if after != before:
                if logger is self._logging.root:
                    effects.append(HandlersAsked(logger, bool(before["handlers"])))
                effects.append(Configure(logger, before, after))
                self._settings[logger] = after
        for reference in self._logging._handlerList:
            handler = reference()
            if handler is not None and id(handler) not in self._handlers_seen:
                self._handlers_seen.add(id(handler))
                if stream_name(vars(handler).get("stream")):
                    effects.append(FollowStream(vars(handler), "stream", stream_name(handler.stream)))
        return effects

    def finish(self) -> None:
        super().finish()
        if self._logging is not None:
            change_settings(self._logging.root, settings_of(self._logging.root), self._root_at_first)
            self._logging.root.manager._clear_cache()
            self._loggers.clear()
            self._loggers.update(self._initial)
