"""Loads the agent without touching sys.modules, sys.path or the disk, so that the program cannot tell it is there."""

# No `from __future__` here: it would import a module.
import builtins
import sys


class Anything:
    """Stands for `typing`, `types` and `__future__`, whose names the agent uses in annotations only."""

    def __getattr__(self, name: str) -> None:
        return None


def load_unseen(name: str) -> object:
    """A built-in module goes round the functions of the import system that the agent watches."""
    bootstrap = sys.modules["_frozen_importlib"]
    spec = bootstrap.BuiltinImporter.find_spec(name)
    if spec is None:
        return __import__(name)
    module = bootstrap.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def boot(bundle: str, native: "dict[str, object]", entry: str) -> object:
    package = "glowplug._agent"
    parts = bundle.split("\f")
    sources = {
        f"{package}/{path[:-3]}".replace("/__init__", "").replace("/", "."): (path, text)
        for path, text in zip(parts[::2], parts[1::2])
    }
    loaded = {
        "typing": Anything(),
        "types": Anything(),
        "__future__": Anything(),
        f"{package}.native": type(sys)("native"),
    }
    vars(loaded[f"{package}.native"]).update(native)
    # A copy, which the program cannot patch and which outlives the interpreter's own at exit.
    own_builtins = dict(vars(builtins))

    def load(name: str) -> object:
        if name in sources and name not in loaded:
            path, text = sources[name]
            module = loaded[name] = type(sys)(name)
            vars(module)["__builtins__"] = own_builtins
            exec(compile(text, f"<glowplug {path}>", "exec", dont_inherit=True, optimize=2), vars(module))
        elif name not in loaded:
            was_imported = name in sys.modules
            loaded[name] = sys.modules[name] if was_imported else load_unseen(name)
            if not was_imported:
                sys.modules.pop(name, None)
        return loaded[name]

    def private_import(name: str, _globals: object, _locals: object, members: "tuple[str, ...]", _level: int) -> object:
        module = load(name)
        for member in members or ():
            if f"{name}.{member}" in sources or f"{name}.{member}" in loaded:
                setattr(module, member, load(f"{name}.{member}"))
        return module

    def load_part(name: str) -> object:
        """C code that the agent calls imports through the calling frame's builtins, so ours is there only for now."""
        usual_import, own_builtins["__import__"] = own_builtins["__import__"], private_import
        try:
            return load(f"{package}.{name}")
        finally:
            own_builtins["__import__"] = usual_import

    vars(loaded[f"{package}.native"])["load_part"] = load_part
    return vars(load_part(entry))["start"]()
