#include "snapshot/shared_history.hpp"

#include <unistd.h>

#include <algorithm>

#include "profile/history.hpp"
#include "snapshot/onlooker.hpp"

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

// False if other users may not even know of the command. Otherwise it takes out all that they could not find out.
bool make_fit_for_all(History& history, const Shelf& shelf, const fs::path& folder) {
  Onlooker onlooker(shelf.folder());
  const bool is_title_known = !history.title.starts_with("-c") || onlooker.can_find(folder / "any");
  if (!is_title_known ||
      !std::ranges::all_of(history.sources, [&](const auto& path) { return onlooker.can_read(path); }))
    return false;
  for (Strings* paths : {&history.data_files, &history.mapped_files})
    std::erase_if(*paths, [&](const auto& path) { return !onlooker.can_read(folder / path); });
  history.named_variables.clear();
  std::erase_if(history.lessons, [](const auto& lesson) { return lesson.why.id != ReasonId::machine_changed; });
  for (Use& use : history.uses) use.inputs = use.arguments = "";
  return true;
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

void share_history(const Store& store, const std::string& command, const History& history, const Strings& replaced,
                   const fs::path& folder) {
  const std::string& name = history.uses.front().snapshot;
  const Shelf& shelf = store.shelf_of(name);
  if (shelf.readers() == Shelf::Readers::this_machine) return;
  const History before = copy_on(shelf, command);
  History copy = as_seen_elsewhere(history);
  const bool is_public = shelf.is_public(name) && make_fit_for_all(copy, shelf, folder);
  // Each rank of each job comes here, and seldom has news.
  const bool is_known = std::ranges::count(before.uses, name, &Use::snapshot) > 0;
  if (is_known && before.code == copy.code && before.mapped_files == copy.mapped_files) return;
  add_uses(copy, before.uses);
  std::erase_if(copy.uses, [&](const Use& use) {
    return use.snapshot != name &&
           (std::ranges::count(replaced, use.snapshot) > 0 || ::access(shelf.path_of(use.snapshot).c_str(), F_OK) != 0);
  });
  shelf.write(command, history_ending, encode_history(copy), is_public);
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
