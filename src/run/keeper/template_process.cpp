#include "run/keeper/template_process.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "base/process.hpp"
#include "host/state_folders.hpp"
#include "profile/store.hpp"
#include "run/probe_library.hpp"
#include "run/signals.hpp"

namespace glowplug {
namespace {

// Each attempt repeats the imports, so after these the rest of the plan is dropped.
constexpr int most_attempts = 12;

}  // namespace

void Workshop::kill(pid_t pid) {
  if (pid > 0 && ::kill(pid, SIGKILL) == 0) dying.insert(pid);
}

std::string bytecode_folder(const Environment& environment) {
  try {
    return private_subfolder(cache_folder(environment), bytecode_subfolder);
  } catch (const Error&) {
    return "";
  }
}

TemplateProcess::TemplateProcess(Workshop& workshop, Request request, std::optional<Plan> plan,
                                 const Strings& uncompiled, Seconds run_time)
    : workshop_(workshop),
      request_(std::move(request)),
      plan_(std::move(plan)),
      identity_(plan_ ? plan_->identity() : ""),
      time_limit_(Seconds(60) + 3 * run_time),
      deadline_(now() + time_limit_),
      left_out_(plan_ ? plan_->steps().all("left_out") : Strings()) {
  constexpr std::size_t files_worth_a_process = 50;
  const std::string folder = bytecode_folder(request_.environment);
  const std::size_t count =
      folder.empty() || uncompiled.empty()
          ? 0
          : std::clamp<std::size_t>(uncompiled.size() / files_worth_a_process, 1, std::min(usable_cores(), 16));
  if (count > 0) trim_folder(folder, 100'000, 1 << 30);
  std::vector<Message> orders(count, Message("compile").add("bytecode", folder));
  for (std::size_t index = 0; count > 0 && index < uncompiled.size(); ++index)
    orders[index % count].add("file", uncompiled[index]);
  for (const Message& order : orders) compilers_.emplace_back(start_python()).channel.send(order);
  advance();
}

TemplateProcess::Python TemplateProcess::start_python() const {
  auto [ours, theirs] = Channel::make_pair();
  Strings arguments{request_.python.command.front()};
  arguments.insert(arguments.end(), request_.python.flags.begin(), request_.python.flags.end());
  // The program is never reached. It makes room for the titles that the process will be given.
  arguments.insert(arguments.end(), {"-c", "# glowplug: template" + std::string(4000, ' ')});
  const pid_t pid = fork_child([&, &socket = theirs]() -> int {
    reset_signals();
    // The agent tells from these whether a module reads or prints.
    const Fd input = memory_file("input", "\n");
    const Fd output = memory_file("output");
    ::dup2(input.get(), STDIN_FILENO);
    ::dup2(output.get(), STDOUT_FILENO);
    ::dup2(output.get(), STDERR_FILENO);
    if (::chdir(request_.folder.c_str()) != 0) return 1;
    exec_program(
        request_.python.executable, arguments,
        with_probe(request_.environment, workshop_.probe, protocol::Role::serve, pass_on_privately(socket.get())));
  });
  return {pid, std::move(ours)};
}

void TemplateProcess::build() {
  if (!plan_) return retire("");
  ++attempts_;
  state_ = State::building;
  deadline_ = now() + time_limit_;
  ::clock_gettime(CLOCK_REALTIME, &started_at_);
  Python python = start_python();
  pid_ = python.pid;
  channel_ = std::move(python.channel);
  Message order("preload");
  order.add("bytecode", bytecode_folder(request_.environment)).add_all("argv", request_.python.argv);
  order.add("terminals", request_.terminals).add("terminal_size", request_.terminal_size);
  channel_.send(order.append(plan_->steps()));
}

void TemplateProcess::on_left_out(const Message& report) {
  left_out_.push_back(report.text("why"));
  if (attempts_ > most_attempts) return retire("no template could be built: " + report.text("why"));
  if (attempts_ == most_attempts) plan_->stop_before(report.text("step"));
  plan_->leave_out(report.text("step"), report.all("exclude"), report.all("salvage"));
  build();
}

void TemplateProcess::on_ready(const Message& report) {
  const Strings variables = report.all("variable");
  const Strings circumstances = report.all("circumstance");
  guards_ = {{variables.begin(), variables.end()}, report.all("prefix"), {circumstances.begin(), circumstances.end()}};
  libraries_ = report.all("library");
  std::erase_if(libraries_, [](const auto& path) { return !contains(path, "/") || path.starts_with("/proc/"); });
  for (const Strings& files : {report.all("file"), libraries_}) files_.insert(files.begin(), files.end());
  folders_ = report.all("folder");
  stamp_files();
  if (const auto path = watched_.first_newer_than(started_at_)) {
    if (attempts_ >= 3) return retire(*path + " changes each time that a template is built");
    workshop_.kill(pid_);
    return build();
  }
  build_time_ = time_limit_ - (deadline_ - now());
  state_ = State::ready;
  keep_for(request_.settings);
}

void TemplateProcess::stamp_files() {
  watched_ = WatchList({files_.begin(), files_.end()}, folders_, request_.folder);
}

void TemplateProcess::watch_too(const Strings& files) {
  const std::size_t known = files_.size();
  files_.insert(files.begin(), files.end());
  if (state_ == State::ready && files_.size() > known) stamp_files();
}

std::vector<Message> TemplateProcess::advance() {
  std::erase_if(compilers_, [](const Python& compiler) { return compiler.channel.has_input(); });
  if (state_ == State::compiling && compilers_.empty()) build();
  std::vector<Message> news;
  while (const auto report = channel_.try_receive()) {
    const std::string kind = report->kind();
    if (kind == "child") news.push_back(*report);
    if (kind == "left_out") on_left_out(*report);
    if (kind == "ready") on_ready(*report);
    if (kind == "failed") retire("no template could be built: " + report->text("why"));
  }
  if (state_ != State::compiling && !channel_) {
    pid_ = 0;
    retire("the template has died");
  }
  if (now() >= deadline_)
    retire(state_ == State::ready ? "the template had left after its idle time" : "building a template took too long");
  return news;
}

bool TemplateProcess::check_freshness(const Request& request) {
  if (const auto path = watched_.first_change(request.folder))
    retire(*path + " has changed since the template was built");
  return state_ == State::ready;
}

bool TemplateProcess::fork(const std::vector<int>& sockets) {
  return channel_.send(Message(), sockets);
}

void TemplateProcess::keep_for(const Settings& settings) {
  last_used_ = now();
  if (state_ == State::ready) deadline_ = last_used_ + Seconds(settings.template_idle_s);
}

void TemplateProcess::retire(const std::string& why) {
  if (state_ == State::gone) return;
  for (const Python& compiler : compilers_) workshop_.kill(compiler.pid);
  workshop_.kill(pid_);
  compilers_.clear();
  channel_.close();
  state_ = State::gone;
  why_gone_ = why;
}

std::vector<int> TemplateProcess::fds() const {
  std::vector<int> fds{channel_.fd()};
  for (const Python& compiler : compilers_) fds.push_back(compiler.channel.fd());
  return fds;
}

Holding TemplateProcess::holding() const {
  const ProcessState process = process_state(pid_).value_or(ProcessState());
  Strings guards(guards_.circumstances.begin(), guards_.circumstances.end());
  for (const auto& name : guards_.variables) guards.push_back("$" + name);
  for (const auto& prefix : guards_.prefixes) guards.push_back("$" + prefix + "*");
  return {.pid = pid_,
          .memory_mib = process.resident_mib,
          .expires_in_s = state_ == State::ready ? (deadline_ - now()).count() : request_.settings.template_idle_s,
          .idle_s = (now() - last_used_).count(),
          .cpu_s = process.cpu_seconds,
          .state = state_ == State::ready ? "fork" : "preparing",
          .python = request_.python.executable,
          .imports = plan_ ? plan_->imports() : Strings(),
          .left_out = left_out_,
          .guards = std::move(guards)};
}

}  // namespace glowplug
