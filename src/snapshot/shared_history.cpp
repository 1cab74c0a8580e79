#include "snapshot/shared_history.hpp"

#include <unistd.h>

#include <algorithm>

#include "profile/history.hpp"

namespace glowplug {
namespace {

using protocol::Use;

History copy_on(const Shelf& shelf, const std::string& command) {
  return decode_history(shelf.read(command, history_ending).value_or(""));
}

void add_uses(History& history, const std::vector<Use>& others) {
  for (const Use& use : others) {
    if (std::ranges::count(history.uses, use.snapshot, &Use::snapshot) == 0) history.uses.push_back(use);
  }
}

}  // namespace

History as_seen_elsewhere(const History& own) {
  std::vector<Use> uses = own.uses;
  std::erase_if(uses, [](const Use& use) { return use.is_template; });
  return {.title = own.title,
          .python = own.python,
          .uses = std::move(uses),
          .sources = own.sources,
          .data_files = own.data_files,
          .mapped_files = own.mapped_files,
          .named_variables = own.named_variables,
          .code = own.code,
          .lessons = own.lessons,
          .serves_network = own.serves_network,
          .runs = own.runs};
}

void add_history(History& own, const History& other) {
  own.title.empty() ? void(own = other) : add_uses(own, other.uses);
}

History with_shared_history(History own, const Store& store, const std::string& command) {
  for (const Shelf& shelf : store.shelves()) {
    if (shelf.readers() != Shelf::Readers::this_machine) add_history(own, copy_on(shelf, command));
  }
  return own;
}

void share_history(const Store& store, const std::string& command, const History& history, const Strings& replaced) {
  const std::string& name = history.uses.front().snapshot;
  const Shelf& shelf = store.shelf_of(name);
  if (shelf.readers() == Shelf::Readers::this_machine) return;
  const History before = copy_on(shelf, command);
  // Each rank of each job comes here, and seldom has news.
  const bool is_known = std::ranges::count(before.uses, name, &Use::snapshot) > 0;
  if (is_known && before.code == history.code && before.mapped_files == history.mapped_files) return;
  History copy = as_seen_elsewhere(history);
  add_uses(copy, before.uses);
  std::erase_if(copy.uses, [&](const Use& use) {
    return use.snapshot != name &&
           (std::ranges::count(replaced, use.snapshot) > 0 || ::access(shelf.path_of(use.snapshot).c_str(), F_OK) != 0);
  });
  shelf.write(command, history_ending, encode_history(copy));
}

void forget_shared_history(const Store& store, const std::string& command) {
  for (const Shelf& shelf : store.shelves()) ::unlink(shelf.path_of(command, history_ending).c_str());
}

std::vector<History> all_shared_histories(const Store& store) {
  std::vector<History> all;
  for (const Shelf& shelf : store.shelves()) {
    for (const auto& command : shelf.names(history_ending)) all.push_back(copy_on(shelf, command));
  }
  return all;
}

}  // namespace glowplug
