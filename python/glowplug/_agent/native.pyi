"""The functions that src/probe/python gives the agent."""

from typing import Any, Callable, NoReturn

# boot.py
def load_part(name: str, /) -> Any:
    """A module of the agent's, by its name within this package."""

# audit.cpp
def listen(listener: Callable[[str, tuple[Any, ...]], None] | None, /) -> None:
    """Pass on audit events that may have an effect."""

# calls.cpp
def watch_calls(listener: Callable[[Any], None] | None, /) -> None:
    """Note the code that runs, and tell the listener of each call of a function given to report_calls_of()."""

def report_calls_of(function: object, /) -> None: ...
def take_calls() -> list[tuple[Any, dict[str, Any]]]:
    """The code that has run since the last call, with its globals."""

# channel.cpp
def connect(path: bytes, /) -> int:
    """Without waiting. -1 if nobody listens there."""

def send(socket: int, body: bytes, fds: list[int], /) -> int: ...
def receive(socket: int, /) -> tuple[bytes, list[int]] | None: ...
def first_readable(first: int, second: int, milliseconds: int, /) -> int:
    """The socket that can be read, or -1."""

def move_up(fd: int, lowest: int, /) -> int: ...

# children.cpp
def follow_children(trail: bytes, /) -> None: ...

# disk_use.cpp
def file_stamp(path: bytes, /) -> tuple[int, int, int, int] | None:
    """The inode, size, and times of modification and change. None if statx() cannot tell."""

def watch_disk_use(is_ordinary: bool, /) -> None: ...
def data_files_read() -> bytes:
    """The files that the program has looked at and that are not installed, each ended by a zero."""

def read_small_file(path: bytes, /) -> bytes: ...

# driver.cpp: those that call the driver return its error code
def watch_driver() -> None:
    """Journal which process starts the driver, and this one's contexts at exit."""

def journal_contexts() -> None: ...
def start_driver(library: bytes, /) -> int: ...
def device_uuids() -> list[bytes]: ...
def make_context(device: int, /) -> int: ...
def context_limits() -> list[int]:
    """For each context, the sizes that are fixed once a kernel has used them."""

def synchronize() -> int: ...
def gpu_memory() -> tuple[int, int]:
    """The bytes in use, and all, of the GPUs where this process has a context. Zeros if one admits no second."""


# effects.cpp
def watch_effects(listener: Callable[[int], bool] | None, inherited: list[int], /) -> None:
    """Call the listener just before the first effect. If that is output, it may return True to have it held back."""

def excuse_effects(is_start: bool, /) -> None:
    """What happens between a start and its end may be done twice."""

def can_restart() -> int: ...
def commit() -> None:
    """As if the program had an effect now."""

# footprint.cpp
def record_footprint(is_resumed: bool, /) -> None:
    """Journal at exit which parts of its files this process has touched."""

def touched_files() -> list[tuple[bytes, bytes]]:
    """The same now: a path and its stretches for each mapping."""

# fork_handlers.cpp
def withhold_fork_handlers(is_on: bool, /) -> int:
    """While on, this thread's pthread_atfork() calls are only noted. Returns how many have been."""

def register_withheld_fork_handlers() -> None: ...

# held_output.cpp
def restart_at_limit(is_wanted: bool, /) -> None:
    """Whether the run starts again, in place of writing what was held back for as long as it may be."""

# intercept.cpp
def wrap(parts: list[Any], is_method: bool, /) -> Any: ...
def set_tracked(value: object, tracked: bool, /) -> None: ...

# journal.cpp
def open_journal(number: int, /) -> None: ...
def journal(event: bytes, /) -> None: ...
def take_notes(go_on: bool, /) -> list[bytes]:
    """The notes since the last call."""

# language_runtimes.cpp
def flush_native_streams() -> None: ...
def reopen_native_streams() -> None: ...

# large_allocations.cpp
def fault_in_large_allocations(library: bytes, count: int, size: int, /) -> None:
    """Speed up `count` C++ allocations of about this size by the loaded library whose path holds `library`."""

# leaving.cpp
def make_exit_calls(libraries: list[bytes], unwanted: bytes, /) -> None:
    """What they have given to Py_AtExit(). A call's standard error is dropped if it begins with `unwanted`."""

def leave(status: int, tell_client_early: bool, /) -> NoReturn:
    """Exit, without taking the quiet libraries apart."""

def skip_teardown_of(libraries: list[bytes], /) -> None: ...
def is_quiet(library: bytes, /) -> int: ...
def may_have_mapped_for_writing() -> int: ...

# namespaces.cpp
def watch_module(module: object, /) -> None: ...
def take_written_globals() -> list[dict[str, Any]]: ...
def compare_globals(namespace: dict[str, Any], seen: bytes, /) -> tuple[bytes, dict[str, int], dict[str, int]]:
    """What to give as `seen` next time; and the identities, then and now, under names that may have been rebound."""

def places_that_differ(dictionaries: list[dict[str, Any]], copies: list[dict[str, Any]], /) -> list[int]:
    """By the identity and order of keys and values."""

# native_libraries.cpp
def loaded_libraries() -> list[bytes]: ...
def count_library_loads() -> int: ...
def library_imports(library: bytes, symbol: bytes, /) -> int: ...
def library_exports(library: bytes, symbol: bytes, /) -> int: ...
def provider_of(library: bytes | None, symbol: bytes, /) -> bytes | None:
    """The first that has it of a library and those that it needs, or else of the global ones. Empty for the program."""

def call_library(library: bytes, function: bytes, argument: int | bytes, /) -> int | None:
    """None if the loaded library has no such function."""

def write_into_library(library: bytes, address: int, value: bytes, /) -> None: ...
def run_constructor(library: bytes, address: int, /) -> None: ...
def writable_memory(library: bytes, /) -> list[bytes]: ...
def find_default(library: bytes, getter: bytes, /) -> int | None:
    """The address, within the library, of the word from which the function answers a new thread."""

def load_library(path: bytes, /) -> int: ...

# loads.cpp
def watch_loads(listener: Callable[[bytes, bytes], bool] | None, /) -> None:
    """It gets the name and the caller before each dlopen by a thread that holds the GIL. True makes that fail."""

# offers.cpp
def take_offers() -> list[bytes]:
    """The names that dlopen was given with RTLD_GLOBAL since the last call, the latest first."""

# process.cpp
def environments() -> tuple[list[bytes], list[bytes]]:
    """C's environment before the snapshot's interpreter started, and now."""

def replace_environment(entries: bytes, /) -> None: ...
def set_title(name: bytes, command_line: bytes, /) -> None: ...
def set_soft_limit(resource: int, soft: int, /) -> None: ...
def descriptor_flags(fd: int, /) -> int: ...
def real_path(path: bytes, /) -> bytes: ...
def populate(start: int, end: int, for_writing: bool, /) -> None: ...
def resident_pages(start: int, end: int, /) -> bytes: ...
def signal_action(number: int, /) -> tuple[int, bytes]:
    """The address of the handler, and the whole setting."""

def set_signal_action(number: int, setting: bytes, /) -> None: ...

# questions.cpp
def pretend_terminals(mask: int, /) -> None:
    """Make isatty(0..2) answer from the mask's bits, and note any other look at those streams; -1 ends it."""

# recording.cpp
def limit_recording(file: bytes, size: int, seconds: int, stop: Callable[[], None], /) -> int:
    """Call `stop` on the main thread at either limit. False if that cannot be arranged."""

def end_recording() -> None: ...
def mute(text: bytes, alarm: bytes, library: bytes, stop: bytes, /) -> int:
    """Drop C++ log lines that hold `text`, and call the function `stop` if one holds `alarm`. False without it."""

def unmute() -> None: ...

# restart.cpp
def prepare_restart(words: bytes, environment: bytes, ignored: int, blocked: int, /) -> None:
    """`words` are glowplug's path, the folder, and glowplug's arguments, each ended by a zero."""

def restart() -> None:
    """Returns only if it is too late."""

# saving.cpp
def take_order() -> tuple[int, str | None, bytes, int]:
    """The order's descriptor; and why a snapshot could not be resumed, with the file at fault and errno."""

def save(file: int, /) -> tuple[str, int] | None:
    """Why it failed, or "", and errno. None in a process that resumes it."""

def fill_holes() -> None: ...
def fork_natively() -> int: ...

# variables.cpp
def getenv(name: bytes, /) -> bytes | None: ...
def watch_variables(listener: Callable[[bytes, bytes | None], None] | None, /) -> None: ...
def open_secrets(fd: int, /) -> None: ...
def close_secrets() -> None: ...
def read_secret(at: int, /) -> bytes: ...
def withhold(name: bytes, at: int, /) -> None:
    """The variable has the value at this place among the secrets, from when it is first read."""

def withheld_names() -> list[bytes]: ...
