#include "cli/completion.hpp"

#include <algorithm>

namespace glowplug::cli {
namespace {

std::string offer(const std::string& choice, const std::string& meaning, const std::string& typed) {
  return choice.starts_with(typed) ? choice + (meaning.empty() ? "" : "\t") + meaning + "\n" : "";
}

std::string command_from(std::size_t index) {
  return "command " + std::to_string(index + 1) + "\n";
}

std::string complete_value(const Option& option, const std::string& typed, const std::string& prefix = "") {
  const bool is_path = option.name == "PATH" || option.name == "FILE" || option.value == "FILE" ||
                       option.value == "EXE" || option.value == "FOLDER";
  std::string answer = is_path ? "files\n" : "words\n";
  for (const std::string& choice : option.choices) answer += offer(prefix + choice, "", typed);
  return answer;
}

std::string complete_option(const Command& command, const std::string& typed) {
  std::string answer = "words\n" + offer("--help", "Show the options and an example", typed);
  for (const Option& option : command.options) {
    if (option.is_operand()) continue;
    if (typed.starts_with(option.name + "=")) return complete_value(option, typed, option.name + "=");
    answer += offer(option.name, option.help, typed);
  }
  return answer;
}

std::string complete_command(const Command& command, const Strings& words) {
  const std::string& typed = words.back();
  std::vector<Option> operands = command.options;
  std::erase_if(operands, [](const Option& option) { return !option.is_operand(); });
  const Option* open = nullptr;  // an option whose value comes next
  for (std::size_t index = 1; index + 1 < words.size(); ++index) {
    const std::string& word = words[index];
    if (open != nullptr) {
      if (word != "=") open = nullptr;  // bash makes three words of --level=fork
    } else if (word == "--" && command.wrapped != Wrapped::none) {
      return command_from(index + 1);
    } else if (word.starts_with('-')) {
      const auto option = std::ranges::find(command.options, word, &Option::name);
      if (option != command.options.end() && !option->value.empty()) open = &*option;
    } else if (command.wrapped == Wrapped::after_options) {
      return command_from(index);
    } else if (!operands.empty() && !operands.front().repeats) {
      operands.erase(operands.begin());
    }
  }
  if (open != nullptr) return complete_value(*open, typed == "=" ? "" : typed);
  if (typed.starts_with('-')) return complete_option(command, typed);
  if (command.wrapped == Wrapped::after_options) return command_from(words.size() - 1);
  return operands.empty() ? complete_option(command, typed) : complete_value(operands.front(), typed);
}

}  // namespace

std::string complete(Strings words) {
  if (words.empty()) words.emplace_back();
  const std::vector<Command> commands = all_commands();
  if (words.size() > 1) {
    const auto command = std::ranges::find(commands, words.front(), &Command::name);
    return command != commands.end() ? complete_command(*command, words) : command_from(words.front() == "--" ? 1 : 0);
  }
  const std::string& typed = words.front();
  if (typed.starts_with('-')) return "words\n" + offer("--help", "", typed) + offer("--version", "", typed);
  std::string choices;
  for (const Command& command : commands) choices += offer(command.name, command.summary, typed);
  return choices.empty() ? command_from(0) : "words\n" + choices;
}

}  // namespace glowplug::cli
