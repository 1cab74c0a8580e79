#pragma once

#include <sys/types.h>

#include <set>

#include "protocol/protocol.hpp"

// Large files that a program maps and goes through as it starts, such as a model's weights. From a slow disk they come
// one fault at a time, which takes long enough to be seen from outside; the next start reads them ahead.
namespace glowplug {

// Those of which the process has by now touched at least half. A data set that it samples is not among them.
Strings files_being_read(pid_t process);

// One that is read ahead passes too quickly to be seen again, so it stays for as long as the program opens it.
void note_mapped_files(History& history, const std::set<std::string>& seen, const Events& start,
                       const Invocation& invocation);

// Those that are not in memory, up to a quarter of what is free.
void fetch_mapped_files(const Strings& files);

}  // namespace glowplug
