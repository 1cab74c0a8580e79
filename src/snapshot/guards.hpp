#pragma once

#include "protocol/protocol.hpp"

// Each kind of question has one way to be asked, both when a snapshot is made and before each run that would use it.
namespace glowplug {

// Those that every snapshot has: about the kind of CPU, and the variables that are read before anyone can watch.
std::vector<Guard> standing_guards(const Invocation& invocation);

// Fills in the answers. Returns a file that has changed since `began_ns`, and so may have been read before the change.
std::optional<std::string> answer_all(std::vector<Guard>& guards, const Invocation& invocation, std::int64_t began_ns);

// The first answer that differs now.
std::optional<Reason> first_broken(const std::vector<Guard>& guards, const Invocation& invocation);
// Its two halves. The second takes milliseconds, and the first far less.
std::optional<Reason> first_broken_by_run(const std::vector<Guard>& guards, const Invocation& invocation);
// Copying an install, or linking its files into another, changes every stamp and no answer. `vouched` is a digest of
// such stamps for which the answers have been seen to hold, and is updated.
std::optional<Reason> first_broken_by_files(const std::vector<Guard>& guards, const Invocation& invocation,
                                            bool is_cold = false, std::string* vouched = nullptr);

}  // namespace glowplug
