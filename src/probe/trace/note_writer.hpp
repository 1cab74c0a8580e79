#pragma once

#include <string_view>

#include "probe/trace/thread_notes.hpp"

namespace glowplug::probe {

// Null if there is no log, or no room in it.
ThreadNotes* own_notes();
// In a new process, whose thread has another id.
void forget_own_notes();

// Lets the tracer read this thread's Python stack.
void note_python_thread(bool is_running);

// Cut to fit.
void write_note(NoteText& note, std::string_view text);

}  // namespace glowplug::probe
