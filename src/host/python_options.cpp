#include "host/python_options.hpp"

namespace glowplug {
namespace {

using Word = Strings::const_iterator;

// Takes a word such as "-Ec", and the next one if it is the last letter's value.
void read_letters(const std::string& word, Word& next, Word end, PythonOptions& options) {
  for (std::size_t place = 1; place < word.size(); ++place) {
    const std::string letter(1, word[place]);
    if (!contains("cmWX", letter)) {
      options.are_usual &= contains("bBdEiIOPqRsSuvx", letter);
      options.flags.push_back("-" + letter);
      continue;
    }
    std::string value = word.substr(place + 1);
    options.are_usual &= !value.empty() || next != end;
    if (value.empty() && next != end) value = *next++;
    if (contains("WX", letter)) {
      options.flags.insert(options.flags.end(), {"-" + letter, value});
    } else {
      options.form = letter == "c" ? "code" : "module";
      options.target = value;
      options.argv = {"-" + letter};
    }
    return;
  }
}

}  // namespace

PythonOptions read_python_options(const Strings& command) {
  PythonOptions options;
  auto next = command.begin() + 1;
  while (next != command.end() && options.form.empty() && next->size() > 1 && next->starts_with('-')) {
    const std::string& word = *next++;
    if (word == "--") break;
    if (word == "--check-hash-based-pycs" && next != command.end()) {
      options.flags.insert(options.flags.end(), {word, *next++});
    } else if (word.starts_with("--")) {
      options.are_usual = false;
    } else {
      read_letters(word, next, command.end(), options);
    }
  }
  if (options.form.empty() && next != command.end() && *next != "-") {
    options.form = "script";
    options.target = *next;
  }
  options.argv.insert(options.argv.end(), next, command.end());
  return options;
}

}  // namespace glowplug
