#pragma once

#include <cstdio>
#include <type_traits>

#include "probe/journal_format.hpp"

// Two logs. Both may be written from any thread, with or without the GIL.
namespace glowplug::probe {

// The journal tells the preparer what this run did. Null if there is none.
protocol::JournalHeader* current_journal();
// Notes tell the agent what native code asked of the system. Null unless it is taking them.
protocol::JournalHeader* current_notes();
// Before the agent is there to ask for them.
bool begin_notes();

// Encodes as protocol/codec.hpp does. With no place to write to, it only counts.
struct WordWriter {
  char* place = nullptr;
  std::uint32_t size = 0;

  void operator()(std::string_view word) {
    if (place != nullptr) *static_cast<char*>(::mempcpy(place + size, word.data(), word.size())) = '\0';
    size += word.size() + 1;
  }
  void operator()(std::int64_t number) {
    char text[24];
    (*this)(std::string_view(text, std::snprintf(text, sizeof text, "%ld", number)));
  }
  void operator()(const std::optional<std::string_view>& word) {
    (*this)(std::string_view(word ? "1" : "0"));
    if (word) (*this)(*word);
  }
  template <typename Choice>
    requires std::is_enum_v<Choice>
  void operator()(Choice choice) {
    (*this)(name_of(choice));
  }
};

void add_entry(protocol::JournalHeader* log, const auto& entry) {
  if (log == nullptr) return;
  WordWriter counter;
  entry.write(counter);
  log->add(counter.size, [&](char* place) {
    WordWriter writer{place};
    entry.write(writer);
  });
}

void journal(const auto& event) {
  add_entry(current_journal(), event);
}

void note(const auto& entry) {
  add_entry(current_notes(), entry);
}

}  // namespace glowplug::probe
