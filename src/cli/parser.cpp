#include "cli/parser.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <sstream>

#include "cli/help.hpp"

namespace glowplug::cli {
namespace {

// Moves the user's own command line off the end of `arguments`, so that its options are not taken for ours.
Strings take_wrapped(const Command& command, Strings& arguments) {
  if (command.wrapped == Wrapped::none) return {};
  auto start = arguments.begin() + 1;
  while (start != arguments.end() && *start != "--") {
    if (command.wrapped == Wrapped::after_options && !start->starts_with('-')) break;
    const auto option = std::ranges::find(command.options, *start++, &Option::name);
    if (option != command.options.end() && !option->value.empty() && start != arguments.end()) ++start;
  }
  Strings wrapped(start != arguments.end() && *start == "--" ? start + 1 : start, arguments.end());
  arguments.erase(start, arguments.end());
  return wrapped;
}

void declare(CLI::App& app, const Command& command) {
  CLI::App& sub = *app.add_subcommand(command.name, command.summary);
  sub.footer("Example:\n  " + command.example);
  sub.usage(usage_of(command));
  for (const Option& option : command.options) {
    if (!option.is_operand() && option.value.empty()) {
      sub.add_flag(option.name)->description(option.help);
      continue;
    }
    CLI::Option& added = *sub.add_option(option.name)->description(option.help);
    added.type_name(option.value)->required(option.required);
    if (option.repeats) added.take_all();
    if (option.repeats && option.is_operand()) added.expected(1, -1)->allow_extra_args();
    if (!option.choices.empty()) added.transform(CLI::IsMember(option.choices, CLI::ignore_case));
  }
}

// Letters added, dropped, changed or swapped.
std::size_t typing_distance(const std::string& typed, const std::string& meant) {
  std::vector<std::vector<std::size_t>> cost(typed.size() + 1, std::vector<std::size_t>(meant.size() + 1));
  for (std::size_t i = 0; i <= typed.size(); ++i) {
    for (std::size_t j = 0; j <= meant.size(); ++j) {
      cost[i][j] = i == 0 || j == 0 ? i + j
                                    : std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                                                cost[i - 1][j - 1] + (typed[i - 1] == meant[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && typed[i - 1] == meant[j - 2] && typed[i - 2] == meant[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

std::string advice_on_unknown(const std::string& word, const std::vector<Command>& commands) {
  if (word.ends_with(".py")) return fmt::format(". Try `glowplug python {}`.", printable(shell_quote(word)));
  const auto distance = [&](const Command& each) { return typing_distance(lowercase(word.substr(0, 32)), each.name); };
  const Command& nearest = *std::ranges::min_element(commands, {}, distance);
  if (distance(nearest) <= (nearest.name.size() > 4 ? 2 : 1))
    return fmt::format(". Did you mean `glowplug {}`?", nearest.name);
  return ". `glowplug --help` lists glowplug's own commands.";
}

int parse_and_run(Strings arguments) {
  const std::vector<Command> commands = all_commands();
  const auto named = [&] { return std::ranges::find(commands, arguments.front(), &Command::name); };
  if (arguments.empty()) arguments = {"--help"};
  if (arguments.front() == "help") {
    arguments.erase(arguments.begin());
    arguments =
        !arguments.empty() && named() != commands.end() ? Strings{arguments.front(), "--help"} : Strings{"--help"};
  }
  const bool is_shorthand =
      named() == commands.end() && (!arguments.front().starts_with('-') || arguments.front() == "--");
  if (is_shorthand) arguments.insert(arguments.begin(), "run");
  const auto command = named();
  const bool is_known = command != commands.end();

  CLI::App app(purpose, "glowplug");
  app.set_version_flag("--version", "glowplug " GLOWPLUG_VERSION);
  app.set_help_flag("-h,--help", "Show the options and an example");
  const CLI::Option& wants_man_page = *app.add_flag("--man")->description("Print the man page, for `man -l -`");
  app.footer(shorthand);
  app.get_formatter()->enable_footer_formatting(false);
  for (const Command& each : commands) {
    if (!is_known || &each == &*command) declare(app, each);
  }

  Arguments parsed;
  if (is_known) parsed.command = take_wrapped(*command, arguments);
  // A command that exits as COMMAND does keeps the low statuses for it.
  const bool wraps = is_known && command->wrapped == Wrapped::after_options;
  const int failure = wraps ? exit_status::own_failure : exit_status::bad_input;
  std::string hint = fmt::format("See `glowplug {}--help`.", is_known ? command->name + " " : "");
  if (is_known && command->wrapped == Wrapped::after_dashes) hint.insert(0, "A COMMAND goes after `--`. ");
  const std::string misplaced =
      fmt::format("{} must follow a command, as in `glowplug run --level fork python train.py`. {}",
                  printable(arguments.front()), hint);
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    std::fputs(text.str().c_str(), stdout);
    return exit_status::ok;
  } catch (const CLI::ParseError& error) {
    if (!is_known) throw Error(misplaced);
    throw Error(fmt::format("{}. {}", printable(error.what()), hint), failure);
  }
  if (wants_man_page) {
    std::fputs(man_page(commands).c_str(), stdout);
    return exit_status::ok;
  }
  if (!is_known) throw Error(misplaced);
  if (wraps && parsed.command.empty()) throw Error("COMMAND is missing. " + hint, failure);
  for (const Option& option : command->options) {
    const CLI::Option& found = *app.get_subcommand(command->name)->get_option(option.name);
    if (found.count() > 0) parsed.given[option.name] = found.reduced_results();
  }

  try {
    return command->run(parsed);
  } catch (const Error& error) {
    if (is_shorthand && std::string_view(error.what()).ends_with("command not found"))
      throw Error(error.what() + advice_on_unknown(parsed.command.front(), commands), error.status());
    throw Error(error.what(), error.status() == exit_status::bad_input ? failure : error.status());
  } catch (const std::exception& error) {
    throw Error(error.what(), failure);
  }
}

}  // namespace

int dispatch(Strings arguments) {
  const int status = parse_and_run(std::move(arguments));
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw errno_error("cannot write to standard output");
  return status;
}

}  // namespace glowplug::cli
