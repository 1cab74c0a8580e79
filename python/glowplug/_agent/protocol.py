"""The one schema of all that the client, the preparer, the keeper, the probe and the agent say to each other.

The agent uses these classes as they are. tools/generate_protocol.py makes the C++ structs and the probe's header from
them. Everything comes from one build, so nothing here is versioned: what is stored carries a digest of this file.
"""

from __future__ import annotations

from glowplug._agent.records import Choice, Record

# "ROLE LIBRARY_FD ORDER_FD SNAPSHOT_FD PID TRIES". The probe removes it, and itself from LD_PRELOAD, as it starts.
PROBE_VARIABLE = "GLOWPLUG_PROBE"
# For the follower, a line each: anything if this Python is not to come back, and then the trail: the follower's path,
# glowplug's, the level, the parent command's id and the file of notes. With no line, it tells `enable`'s file to stay.
FOLLOW_VARIABLE = "GLOWPLUG_FOLLOW"
# glowplug's argv[0] for a Python that has come back; then the level, the rest of the trail, its path and arguments.
FOLLOWED_TITLE = "glowplug: followed"
# The same from an enabled Python. With no arguments, glowplug only exits with PRESENT.
ENABLED_TITLE = "glowplug: enabled"
PRESENT = 42
# glowplug's argv[0] for a run that starts again; then the level, its journal and its command's id, and so on.
RESTART_TITLE = "glowplug: restart"
# glowplug's descriptors sit at or above this number, out of the way of the program's.
FIRST_PRIVATE_FD = 200
MOST_PASSED_FDS = 250
JOURNAL_BYTES = 8388608
FAILURE_STATUS = 125
# How a late module's reason begins if keeping the module quiet would cure it.
IT_PRINTS = "it prints"
# With any of these, threads are bound to cores, and keep them.
BINDING_VARIABLES = "OMP_PROC_BIND OMP_PLACES GOMP_CPU_AFFINITY KMP_AFFINITY KMP_HW_SUBSET"


class Role(Choice):
    """What the probe is to do in the process that loads it."""

    observe = "observe"
    resume = "resume"
    build = "build"
    compile = "compile"
    read = "read"


class Level(Choice):
    """How much is ready before a run starts."""

    plain = "plain"
    fork = "fork"
    context = "context"
    rehearsed = "rehearsed"


class ServedBy(Choice):
    none = "none"
    snapshot = "snapshot"
    template = "template"
    spare = "spare"


class Form(Choice):
    script = "script"
    module = "module"
    code = "code"


class ReasonId(Choice):
    """Why a run was not faster. These words are public; src/report/reasons.cpp has what each says to the user."""

    highest_level = "highest_level"
    # Nothing is prepared for the command.
    setting = "setting"
    disabled = "disabled"
    not_python = "not_python"
    not_followed = "not_followed"
    temporary_environment = "temporary_environment"
    needs_fresh_python = "needs_fresh_python"
    unusual_caller = "unusual_caller"
    own_failure = "own_failure"
    first_run = "first_run"
    not_built_yet = "not_built_yet"
    was_stopped = "was_stopped"
    little_to_gain = "little_to_gain"
    start_up_code = "start_up_code"
    build_failed = "build_failed"
    # The snapshot could not be used.
    snapshot_gone = "snapshot_gone"
    snapshot_damaged = "snapshot_damaged"
    snapshot_unsafe = "snapshot_unsafe"
    resume_failed = "resume_failed"
    variable_changed = "variable_changed"
    file_changed = "file_changed"
    packages_changed = "packages_changed"
    folder_changed = "folder_changed"
    stream_changed = "stream_changed"
    arguments_changed = "arguments_changed"
    machine_changed = "machine_changed"
    module_moved = "module_moved"
    library_changed = "library_changed"
    state_changed = "state_changed"
    risk_open = "risk_open"
    import_skipped = "import_skipped"
    # It was used, but not all was in it.
    late_module = "late_module"
    new_import = "new_import"
    slow_exit = "slow_exit"
    # It is held in memory only.
    holds_secret = "holds_secret"
    serves_network = "serves_network"
    no_room = "no_room"
    snapshots_off = "snapshots_off"
    # The GPU was not ready.
    no_gpu = "no_gpu"
    notebook = "notebook"
    several_ranks = "several_ranks"
    child_process = "child_process"
    spares_off = "spares_off"
    long_run = "long_run"
    chooses_gpu = "chooses_gpu"
    child_uses_gpu = "child_uses_gpu"
    gpu_setting = "gpu_setting"
    spare_not_ready = "spare_not_ready"
    spare_left = "spare_left"
    spare_failed = "spare_failed"
    no_context = "no_context"
    no_operators = "no_operators"
    batch_job = "batch_job"
    user_logged_in = "user_logged_in"
    gpu_shared = "gpu_shared"
    gpu_unknown = "gpu_unknown"
    gpu_exclusive = "gpu_exclusive"
    gpu_memory_short = "gpu_memory_short"
    gpu_small = "gpu_small"
    mps = "mps"


class Reason(Record):
    """It holds no value of a variable and no argument, so it may be stored."""

    id: ReasonId
    subject: str = ""  # the variable, file or setting
    module: str = ""  # whose import it concerns
    detail: str = ""
    place: str = ""  # "FILE:LINE" of the user's
    seconds: float | None = None  # what it cost, if that was measured


class Ceiling(Record):
    """The highest level that may be used, and why no higher."""

    level: Level = Level.rehearsed
    why: Reason = Reason(ReasonId.highest_level)


class Fact(Choice):
    """What an import may learn about the machine. src/host/machine.cpp has the one way to find each."""

    host_name = "host_name"
    user = "user"
    kernel = "kernel"
    old_kernel = "old_kernel"  # its version, if that is before 5
    kind_of_cpu = "kind_of_cpu"
    all_cores = "all_cores"
    own_cores = "own_cores"
    memory = "memory"
    cgroup = "cgroup"
    stack_limit = "stack_limit"
    memory_limit = "memory_limit"
    gpus = "gpus"
    user_site = "user_site"


class Question(Choice):
    """What an import may learn from outside. src/snapshot/guards.cpp has the one way to ask each again."""

    variable = "variable"
    variables_like = "variables_like"  # those whose names hold the subject, in any case
    start_variables = "start_variables"  # those that Python and libc read before anyone can watch
    content = "content"
    presence = "presence"
    permission = "permission"
    listing = "listing"
    libraries = "libraries"  # what a folder or the loader's cache has under the names that follow its path, a line each
    packages = "packages"  # what a folder on sys.path has under the names that follow its path, a line each
    folder = "folder"
    terminal = "terminal"
    window = "window"
    script = "script"
    arguments = "arguments"
    machine = "machine"  # the subject is a Fact


class Guard(Record):
    question: Question
    subject: str
    module: str
    answer: str = ""
    stamp: str = ""  # while this is the same, so is the answer, which costs more to find


class Late(Record):
    """A module that is imported for real in each run."""

    module: str
    why: str
    because_of: str = ""  # the late module that it imports, if that is all
    unset: list[str] | None = None  # variables that it asked for in vain, one of which may be the cure


class Touched(Record):
    path: str  # empty for the snapshot itself
    stretches: str  # " FIRST END" for each, in KiB


class Footprint(Record):
    """What a run has touched of a snapshot and of its libraries."""

    files: list[Touched]


class Manifest(Record):
    """What is stored after a snapshot's memory."""

    build: str  # glowplug's
    python: str
    imports: list[str]  # in the order in which the program asked for them
    packages: list[str]  # those that the user's own code names, bar the standard library
    late: list[Late]
    guards: list[Guard]
    seconds: float  # that the imports took
    cpu_seconds: float
    awaits_gpu: bool  # modules are late in it that a snapshot from a machine with a GPU could hold
    touched: list[Touched]  # by the imports, of their libraries


class Invocation(Record):
    """A command line of CPython, taken apart, and the surroundings in which it was given."""

    executable: str  # absolute, with links kept: they are what makes a venv
    command: list[str]  # as Python would receive it
    name: str  # as the kernel would call the process
    flags: list[str]
    form: Form
    target: str  # the script's path, the module's name or the code
    argv: list[str]
    environment: list[bytes]
    folder: str
    terminals: int  # a bit for each of descriptors 0 to 2
    window: str  # "COLUMNS LINES"


class RunRecord(Record):
    level: Level
    served_by: ServedBy
    reasons: list[Reason]  # the costliest first


class Event(Record):
    """An entry of a run's journal. A depth is the number of installed modules that are being imported around it."""


class Decided(Event):
    """By glowplug, before each start of the run."""

    level: Level
    served_by: ServedBy
    why: Reason  # no higher
    snapshot: str  # that serves the run, or else that `why` is about
    late: list[Late]
    awaits_gpu: bool


class Observing(Event):
    """An ordinary process has reached the agent."""


class Resumed(Event):
    pass


class ResumeFailed(Event):
    why: str
    path: str
    error: int


class Unrepeatable(Event):
    """Python's start ran something that a snapshot's may not."""

    what: str


class Import(Event):
    name: str
    depth: int
    file: str = ""
    is_standard: bool = False
    is_ready: bool = False  # it came from the snapshot
    place: str = ""  # if the user's own code asked for it
    members: list[str] | None = None  # of a module that `warm` found in a `from` statement
    rewriter: str = ""  # the module whose import hook changes its code, as pytest's does


class ImportTook(Event):
    name: str
    seconds: float


class Unpreparable(Event):
    late: Late


class SetVariable(Event):
    name: bytes
    value: bytes | None
    depth: int
    place: str = ""
    withheld_at: int | None = None  # where the value lies in the file of secrets, in place of `value`


class SetSearchPath(Event):
    entries: list[str]


class SetArguments(Event):
    argv: list[str]
    withheld_at: list[int] | None = None  # of all but the first


class SetFolder(Event):
    path: str


class MadeByRun(Event):
    """A variable, or "." for the current folder, names a path that the next run will not have."""

    name: bytes


class Patched(Event):
    """Globals of installed modules, each as "MODULE NAME"."""

    names: list[str]
    restored: list[str]
    depth: int


class AddedBuiltin(Event):
    name: str


class SetRootLogger(Event):
    level: int
    has_handler: bool


class ReplacedStreams(Event):
    names: list[str]


class SetSetting(Event):
    """One that a library keeps in native code or inside an object."""

    module: str
    name: str
    value: str


class OfferedLibraries(Event):
    """They were opened with RTLD_GLOBAL, or are needed by one that was."""

    paths: list[bytes]
    depth: int


class RanSource(Event):
    path: str


class ReadData(Event):
    """The program has read, or looked for, a file that is not installed."""

    path: str


class ReadInstalled(Event):
    path: str


class Uncompiled(Event):
    path: str


class UsedLibrary(Event):
    path: str
    stretches: str  # see src/profile/library_use.hpp


class TouchedFile(Event):
    """At the end of a resumed run."""

    path: str
    stretches: str


class FirstOutput(Event):
    pass


class FirstEffect(Event):
    """From here on the run cannot be started again."""


class Forked(Event):
    pass


class Listened(Event):
    """For connections from other machines."""


class StartedDriver(Event):
    library: str
    in_child: bool


class SawGpu(Event):
    ordinal: int
    has_context: bool


class LeftGpuUnused(Event):
    pass


class GuardFailed(Event):
    why: Reason
    answer: bytes | None = None  # the variable's value, if it is about one


class AtRisk(Event):
    """The run will start again if its output cannot be held back for long enough."""

    why: Reason


class Restarted(Event):
    pass


class Stopped(Event):
    pass


class ToreDown(Event):
    """Python's whole shutdown had to run."""

    why: Reason


class Exited(Event):
    status: int


class Note(Record):
    """What native code asked of the system while the agent was listening."""


class ReadVariable(Note):
    name: bytes
    value: bytes | None
    was_withheld: bool


class WroteVariable(Note):
    name: bytes
    value: bytes | None


class AskedOfPath(Note):
    question: Question
    path: str


class AskedFolder(Note):
    pass


class AskedTerminal(Note):
    fd: int


class AskedOfMachine(Note):
    fact: Fact
    library: str  # empty if it was Python itself


class SoughtLibrary(Note):
    name: str
    library: str
    # Addresses within that library, or 0: its constructor that is looking for the driver, and the flag that makes C++
    # do so only once.
    constructor: int
    once_flag: int


class Obstructed(Note):
    why: str


class Plan(Record):
    """What a snapshot is to do: a run's imports in order, each after the changes that came before it."""

    events: list[Event]
    late: list[Late]
    libraries: list[str]  # that the program opens later
    is_before_gpu: bool  # it is carried out ahead of any run, where there is no GPU


class Observation(Record):
    """What any run needs in order to be observed."""

    journal: int  # or -1
    bytecode: str  # the cache's folder, if there can be one
    record: str  # the file for GPU operators, if they are wanted
    pack: str
    glowplug: str
    level: Level  # the highest that it may have
    command: str  # its id
    trail: str  # for the follower, in the programs that it starts
    wants_footprint: bool


class Launch(Record):
    invocation: Invocation
    observation: Observation
    fds: list[int]
    ignored: int  # signals, a bit for each
    blocked: int
    is_kernel: bool
    is_repeat: bool  # of a run that went well: the same code, arguments and data
    sources: list[str]
    data_files: list[str]
    due: list[str]  # the packages that it imported before its first effect last time
    gpu_closer: bytes  # the preparer's socket, if the caller need not wait while the GPU is closed


class Withheld(Record):
    name: bytes
    at: int


class Limit(Record):
    resource: int
    soft: str


class Resident(Record):
    """Something that glowplug holds in memory."""

    is_spare: bool
    pid: int
    snapshot: str
    python: str
    state: str  # "preparing", or the level at which it would serve
    memory_mib: float
    gpu_memory_mib: float
    expires_in_s: float
    idle_s: float
    cpu_s: float
    gpus: list[str]
    manifest: Manifest | None


class Message(Record):
    """What goes over a socket, or into the file that a probe's order comes in."""


class Run(Message):
    """To the agent: this process is the command."""

    launch: Launch


class Compile(Message):
    bytecode: str
    files: list[str]


class ReadProgram(Message):
    """For `warm`. The answer, on standard output, is a journal as the program's statements suggest it."""

    invocation: Invocation


class Journal(Message):
    events: list[Event]


class Build(Message):
    socket: int
    secrets: int  # a file of values, each ended by a zero, that is read only where an import asks
    withheld: list[Withheld]
    arguments: SetArguments
    plan: Plan
    script: str  # for `__main__.__file__`
    bytecode: str
    terminals: int
    window: str


class Importing(Message):
    name: str


class LeaveOut(Message):
    """From a builder to the fork that takes its place."""

    late: list[Late]


class Preloaded(Message):
    """The guards have no answers yet."""

    imports: list[str]
    packages: list[str]
    late: list[Late]
    guards: list[Guard]
    secret: Guard | None  # the first question whose answer was withheld
    memory_bytes: int
    seconds: float
    cpu_seconds: float
    awaits_gpu: bool
    touched: list[Touched]


class Save(Message):
    """Into the file that comes with it."""


class Saved(Message):
    pass


class Failed(Message):
    why: str
    error: int = 0


class BeSpare(Message):
    control: int
    door: int
    secrets: int
    withheld: list[Withheld]
    choices: list[SetVariable]  # what the program sets before it starts the GPU
    sources: list[str]


class StartDriver(Message):
    library: bytes
    set_too_late: list[bytes]  # variables that the program sets after its first effect


class MakeContexts(Message):
    devices: list[int]
    is_last: bool


class Rehearse(Message):
    record: str
    operators: list[str]
    struck: list[str]
    children_may_train: bool


class StageDone(Message):
    level: Level
    gpus: list[str]
    seconds: float  # that starting the driver and making the contexts have taken


class Digested(Message):
    operators: list[str]


class Unfit(Message):
    ceiling: Ceiling
    struck: str = ""


class HandOver(Message):
    """To a spare, with the client's descriptors and then its folder."""

    launch: Launch
    client: int
    group: int
    umask: int
    limits: list[Limit]
    oom_score: bytes
    has_forked_before: bool
    has_several_gpus: bool
    has_new_arguments: bool


class Ready(Message):
    level: Level


class Declined(Message):
    why: Reason


class Go(Message):
    """The one point of commitment."""


class CloseGpu(Message):
    """From a run that is ending to its preparer, with the driver's descriptors. First without them, as a question."""


class Sightings(Message):
    """The signals that a client's witness has had; or, from the client, the question."""

    signals: list[int]
    is_answer: bool


class WakeWith(Message):
    """The witness is to wake its stopped client when this program goes on."""

    program: int


class WantSpare(Message):
    command: str
    snapshot: str  # empty if the run can use none, and only needs the GPU to be free
    level: Level
    leads_group: bool


class SpareOffer(Message):
    """With the spare's door."""

    pid: int
    group: int | None
    goal: Ceiling
    choices: list[SetVariable]
    argv: list[str]  # of the run that it was made after


class Began(Message):
    pass


class ChildChanged(Message):
    wait_status: int


class OrderSpare(Message):
    """With the snapshot."""

    command: str
    snapshot: str
    invocation: Invocation
    goal: Ceiling
    choices: list[SetVariable]
    set_too_late: list[bytes]
    record: str
    sources: list[str]
    is_insistent: bool  # spares is "always"
    idle_s: float


class HoldTemplate(Message):
    """With the snapshot."""

    snapshot: str
    idle_s: float


class WantTemplate(Message):
    snapshot: str
    idle_s: float


class Survey(Message):
    """Between a keeper and its child that has NVML open. The question has no text."""

    number: int
    encoded: str


class ListResidents(Message):
    pass


class Residents(Message):
    all: list[Resident]


class Release(Message):
    spares: list[int]
    templates: list[str]


class Wait(Message):
    is_for_builds: bool  # otherwise only until the runs that have ended are learned from


class Stop(Message):
    pass


class Leaving(Message):
    pid: int  # 0 for a keeper that stays for a program that is running


class Busy(Message):
    doing: str


class Done(Message):
    pass


class Use(Record):
    """A snapshot that a command has used."""

    snapshot: str
    is_template: bool
    # Of the last run that went well with it; see src/snapshot/inputs.hpp.
    inputs: str
    arguments: str
    due: list[str]


class Lesson(Record):
    """A guard that has failed in the middle of a run."""

    why: Reason
    failures: int
    answer: str  # the last one, if it is harmless
    runs_left: int


class History(Record):
    """What a run needs to know of its command's earlier ones. It holds no secret."""

    title: str
    python: str
    uses: list[Use]  # newest first
    why_none: Reason | None
    why_in_memory: Reason | None
    sources: list[str]
    data_files: list[str]
    mapped_files: list[str]  # large ones, most of which it reads as it starts
    named_variables: list[str]  # those that the sources mention
    code: str  # a digest of the sources' stamps
    recorded_code: str  # the same, for the run whose GPU operators were recorded
    lessons: list[Lesson]
    serves_network: bool
    uses_gpu: bool
    has_several_gpus: bool
    forks: bool
    gpu_ceiling: Ceiling  # from what the program does
    spare_ceiling: Ceiling  # from spares that failed
    why_no_spare: Reason | None
    spare_seconds: float | None  # that the last one took to start the driver and make its contexts
    last_run: RunRecord | None
    runs: int
    has_pointed_to_why: bool


class Count(Record):
    name: str
    runs: int


class Tally(Record):
    """Of all commands."""

    by_level: list[Count]
    by_reason: list[Count]
    last_command: str  # its id, if it has a history
    last_title: str
    last_run: RunRecord | None
