#pragma once

#include <string_view>

// Two logs of "key=value\0" entries. Both may be written from any thread, with or without the GIL.
namespace glowplug::probe {

// The journal tells the keeper what this run did.
void open_journal(int id);
void journal(std::string_view key, std::string_view value = {});

// Notes tell the agent what native code asked of the system while it was taking them.
bool is_taking_notes();
void note(std::string_view key, std::string_view value = {}, const char* second_value = nullptr);

}  // namespace glowplug::probe
