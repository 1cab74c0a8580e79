#pragma once

#include "snapshot/shelf.hpp"

// The blocks of a snapshot and its libraries that a run touches. On a cold disk they are read at once, and not one
// fault after another. They are only ever a hint.
namespace glowplug {

bool lacks_footprint(const Shelf& shelf, const std::string& name);

// Of these mappings, only the snapshot's and libraries' are kept: another's path may have been an argument.
std::vector<protocol::Touched> as_footprint(const std::vector<protocol::Touched>& mappings, const std::string& name,
                                            const Invocation& invocation);
void save_footprint(const Shelf& shelf, const std::string& name, const Events& start, const Invocation& invocation);

// Until a run has left one, it takes the whole snapshot, and what the imports touched of the libraries.
void fetch_footprint(const Shelf& shelf, const Snapshot& snapshot);

}  // namespace glowplug
