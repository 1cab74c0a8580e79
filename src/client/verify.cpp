#include "client/verify.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/process.hpp"
#include "client/verify/changed_files.hpp"
#include "client/verify/streams.hpp"
#include "host/state_folders.hpp"
#include "prepare/residents.hpp"

namespace glowplug {
namespace {

class TrialSeries {
 public:
  TrialSeries(RunOptions options, std::function<void(const std::string&)> announce)
      : options_(std::move(options)), announce_(std::move(announce)), input_(take_standard_input()) {}

  // It leaves behind whatever a first run leaves, and is not compared.
  void observe() { run_once("observed", false); }
  void add_bare() { bare_.push_back(run_once("bare", true).first); }

  void add_prepared() {
    if (prepared_.empty()) announce_("waiting for the preparation");
    wait_for_preparation(runtime_folder(Environment::current()));
    auto [trial, outcome] = run_once("prepared", false);
    if (prepared_.empty()) outcome_ = outcome;
    prepared_.push_back(std::move(trial));
  }

  [[nodiscard]] Verification verdict() const { return {outcome_, compare_trials(bare_, prepared_)}; }

 private:
  std::pair<Trial, RunOutcome> run_once(const char* label, bool is_bare) {
    announce_(fmt::format("run {}, {}", ++runs_, label));
    TrialStreams streams(input_);
    const Fd result = memory_file("outcome");
    files_.begin_run();
    const int status = streams.serve(fork_child([&] {
      streams.adopt();
      if (is_bare) exec_bare(options_.command);
      const RunOutcome outcome = run_command(options_);
      write_all(result.get(), protocol::encode(outcome.run));
      exit_like(outcome.wait_status);
      return 0;
    }));
    ::lseek(result.get(), 0, SEEK_SET);
    const auto told = protocol::decode<RunRecord>(read_to_end(result.get()));
    return {
        {shell_status(status), streams.text_of(STDOUT_FILENO), streams.text_of(STDERR_FILENO), files_.end_run(is_bare)},
        {told.value_or(plain_because({ReasonId::own_failure})), status}};
  }

  RunOptions options_;
  std::function<void(const std::string&)> announce_;
  std::string input_;
  FileWatch files_;
  int runs_ = 0;
  std::vector<Trial> bare_;
  std::vector<Trial> prepared_;
  RunOutcome outcome_;
};

}  // namespace

bool Verification::has(Difference::Kind kind) const {
  return std::ranges::count(differences, kind, &Difference::kind) > 0;
}

Verification verify(RunOptions options, const std::function<void(const std::string&)>& announce) {
  find_program(options.command.front(), Environment::current());
  options.must_outlive_command = true;
  std::set<int> inherited(options.inherited.begin(), options.inherited.end());
  inherited.insert({0, 1, 2});
  options.inherited.assign(inherited.begin(), inherited.end());

  // Bare runs come first and last, so that a date which they agree on holds for those between.
  TrialSeries series(std::move(options), announce);
  series.observe();
  series.add_bare();
  series.add_prepared();
  if (Verification verdict = series.verdict(); verdict.differences.empty()) return verdict;
  series.add_bare();
  if (Verification verdict = series.verdict(); !verdict.has(Difference::Kind::unrepeatable)) return verdict;
  series.add_prepared();
  if (Verification verdict = series.verdict(); verdict.has_passed()) return verdict;
  // Where some things vary, two runs may have agreed by chance.
  series.add_prepared();
  series.add_bare();
  return series.verdict();
}

}  // namespace glowplug
