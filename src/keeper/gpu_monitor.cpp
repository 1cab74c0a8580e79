#include "keeper/gpu_monitor.hpp"

#include "base/process.hpp"

namespace glowplug {

GpuMonitor::GpuMonitor(Reaper& reaper) : reaper_(reaper) {
  auto [ours, theirs] = Channel::make_pair();
  channel_ = std::move(ours);
  pid_ = fork_child([&socket = theirs] {
    close_descriptors_except({0, 1, 2, socket.get()});
    Channel keeper(std::move(socket));
    while (keeper) {
      const Received question = keeper.receive(now() + Seconds(3600));
      if (const auto* asked = question.as<protocol::Survey>())
        keeper.send(protocol::Survey{asked->number, encoded_survey_from_this_process()});
    }
    return 0;
  });
}

void GpuMonitor::ask() {
  channel_.send(protocol::Survey{++question_});
}

std::optional<GpuSurvey> GpuMonitor::take_answer() {
  while (const Received answer = channel_.try_receive()) {
    const auto* survey = answer.as<protocol::Survey>();
    if (survey != nullptr && survey->number == question_) return decode_survey(survey->encoded);
  }
  return channel_ ? std::nullopt : std::optional(decode_survey(""));
}

}  // namespace glowplug
