#include "run/keeper/gpu_monitor.hpp"

#include "base/process.hpp"

namespace glowplug {

GpuMonitor::GpuMonitor(Workshop& workshop) : workshop_(workshop) {
  auto [ours, theirs] = Channel::make_pair();
  channel_ = std::move(ours);
  pid_ = fork_child([&socket = theirs] {
    close_descriptors_except({0, 1, 2, socket.get()});
    Channel keeper(std::move(socket));
    while (keeper) {
      if (auto question = keeper.receive(now() + Seconds(3600)))
        keeper.send(question->add("survey", encoded_survey_from_this_process()));
    }
    return 0;
  });
}

void GpuMonitor::ask() {
  channel_.send(Message("ask").add("number", ++question_));
}

std::optional<GpuSurvey> GpuMonitor::take_answer() {
  while (const auto answer = channel_.try_receive()) {
    if (answer->number("number") == question_) return decode_survey(answer->text("survey"));
  }
  return channel_ ? std::nullopt : std::optional(decode_survey(""));
}

}  // namespace glowplug
