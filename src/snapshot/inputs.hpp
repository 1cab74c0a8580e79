#pragma once

#include "protocol/protocol.hpp"

// Whether a run repeats an earlier one, as far as that can be told without storing a secret.
namespace glowplug {

// Each is a digest, or its alias if a part may be secret, or empty if that is not known.
struct Inputs {
  std::string code;  // the stamps of the user's files
  std::string all;   // with their data files, the folder and the variables
  std::string arguments;
};

// A file that has changed since `began_ns` may not be as the run saw it, and then no run counts as its repeat.
Inputs inputs_of(const Invocation& invocation, const History& history, std::int64_t began_ns);

// Whether the path may have been made from an argument or a variable that is not known to be harmless.
bool may_reveal_secret(const std::string& path, const Invocation& invocation);

// The files of the user's own code that ran.
Strings sources_of(const Events& start, const Invocation& invocation);

// Puts the user's files that a run has used into its command's history, and the variables that they name.
void note_users_files(History& history, const Events& start, const Invocation& invocation);

// The modules that a script and its local modules seem to import. It is only a hint for choosing a snapshot.
Strings modules_named_by(const Invocation& invocation);

}  // namespace glowplug
