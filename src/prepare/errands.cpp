#include "prepare/errands.hpp"

#include <csignal>

#include "base/error.hpp"
#include "host/state_folders.hpp"
#include "prepare/probe.hpp"
#include "profile/store.hpp"

namespace glowplug {
namespace {

class Errand {
 public:
  Errand(const Invocation& python, protocol::Role role, const protocol::Message& order)
      : output_(memory_file("answer")), lifetime_(make_pipe()) {
    const Fd held_until_the_end = private_copy(lifetime_.write.get());
    lifetime_.write.reset();
    pid_ = start_python(
        {python, Environment(python.environment), role, order, {held_until_the_end.get()}, -1, output_.get()});
  }
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;
  ~Errand() {
    ::kill(-pid_, SIGKILL);
    reap(pid_);
  }

  std::string answer(Visitors& visitors) {
    const Instant deadline = now() + Seconds(3600);
    while (now() < deadline && !visitors.wait_for(lifetime_.read.get(), deadline)) {
    }
    ::lseek(output_.get(), 0, SEEK_SET);
    return read_to_end(output_.get());
  }

 private:
  Fd output_;
  Pipe lifetime_;
  pid_t pid_ = 0;
};

}  // namespace

std::string bytecode_folder(const Environment& environment) {
  try {
    return private_subfolder(cache_folder(environment), bytecode_subfolder);
  } catch (const Error&) {
    return "";
  }
}

std::string compile_into_cache(const Strings& files, const Invocation& python, int jobs, Visitors& visitors) {
  constexpr std::size_t files_worth_a_process = 50;
  const std::string folder = bytecode_folder(Environment(python.environment));
  if (folder.empty() || files.empty()) return "";
  visitors.say("compiling " + counted(files.size(), "module"));
  trim_folder(folder, 100'000, 1 << 30);
  std::vector<protocol::Compile> orders(std::clamp<std::size_t>(files.size() / files_worth_a_process, 1, jobs),
                                        {folder});
  for (std::size_t index = 0; index < files.size(); ++index)
    orders[index % orders.size()].files.push_back(files[index]);
  std::list<Errand> compilers;
  for (const auto& order : orders) compilers.emplace_back(python, protocol::Role::compile, order);
  std::string letters;
  for (Errand& compiler : compilers) letters += compiler.answer(visitors);
  return letters;
}

Events read_program(const Invocation& invocation, Visitors& visitors) {
  Errand reader(invocation, protocol::Role::read, protocol::ReadProgram{invocation});
  auto answer = protocol::decode<protocol::Message>(reader.answer(visitors));
  auto* journal = answer ? std::get_if<protocol::Journal>(&*answer) : nullptr;
  return journal != nullptr ? std::move(journal->events) : Events();
}

}  // namespace glowplug
