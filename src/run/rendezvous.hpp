#pragma once

#include <vector>

#include "base/channel.hpp"
#include "base/environment.hpp"
#include "base/files.hpp"

// How clients find keepers. A keeper serves the callers that share its confinement and, if they have a terminal or
// are in a batch job, its session. Its socket is named after those, in the user's private runtime folder.
namespace glowplug {

// argv[0] of a keeper. It finds its listening socket on descriptor 3, and its socket's path in this variable.
constexpr const char* keeper_title = "glowplug: keeper";
constexpr const char* keeper_socket_variable = "GLOWPLUG_KEEPER_SOCKET";
constexpr int keeper_listener_fd = 3;

// A process can join only a process group of its own session, and reach only its own session's terminal.
bool needs_own_session(const Environment& environment);

// Starts the keeper if there is none. Throws if that cannot be done.
Channel connect_to_own_keeper(const Environment& environment);

// Every keeper of this user on this machine. Sockets that nobody listens on are removed.
std::vector<Channel> connect_to_all_keepers(const fs::path& folder);

}  // namespace glowplug
