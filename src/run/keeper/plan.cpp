#include "run/keeper/plan.hpp"

#include <algorithm>
#include <map>

#include "base/hash.hpp"

namespace glowplug {
namespace {

bool is_guarded_in_each_run(const std::string& key) {
  return key == "new_path" || key == "path" || key == "chdir" || key == "new_argv" || key == "argument";
}

bool is_circumstance(const std::string& key) {
  return key == "setenv" || key == "patched" || key == "one_off" || key == "root_logger" || key == "streams" ||
         is_guarded_in_each_run(key);
}

}  // namespace

Plan Plan::from_journal(const Message& journal, const Lessons& not_preloaded_from, const Plan& earlier) {
  std::map<std::string, Strings> patched_before;
  Strings patched;
  for (const auto& [key, value] : earlier.steps_.entries()) {
    if (key == "patched") patched.push_back(value);
    if (key == "import") patched_before[value] = std::exchange(patched, {});
  }

  Plan plan;
  plan.steps_.add_all("exclude", earlier.steps_.all("exclude")).add_all("exclude", journal.all("exclude"));
  const Strings reasons = journal.all("left_out");
  plan.steps_.add_all("left_out", std::set<std::string>(reasons.begin(), reasons.end()));
  // A template may have reached such a module by way of another, so that no import of the journal names it.
  for (const auto& [name, why] : not_preloaded_from) plan.steps_.add("exclude", name);
  Message circumstances;  // dropped if no import follows them
  std::set<std::string> seen;
  for (const auto& [key, value] : journal.entries()) {
    if (is_circumstance(key)) circumstances.add(key, value);
    if (key != "import" || !seen.insert(value).second) continue;
    if (not_preloaded_from.contains(value)) {
      plan.steps_.add("left_out", value + " and later imports: " + not_preloaded_from.at(value));
      return plan;
    }
    plan.steps_.append(std::exchange(circumstances, {})).add_all("patched", patched_before[value]).add(key, value);
  }
  for (const auto& name : earlier.imports()) {
    if (!seen.contains(name)) plan.steps_.add_all("patched", patched_before[name]).add("import", name);
  }
  return plan;
}

void Plan::leave_out(const std::string& step, const Strings& culprits, const Strings& salvage) {
  Message revised;
  revised.add_all("exclude", culprits);
  for (const auto& [key, value] : steps_.entries()) {
    if (key != "import" || value != step) {
      revised.add(key, value);
      continue;
    }
    for (const auto& item : salvage)
      item.starts_with('=') ? revised.add("setenv", item.substr(1)) : revised.add("import", item);
  }
  steps_ = std::move(revised);
}

void Plan::stop_before(const std::string& step) {
  Message revised;
  for (const auto& [key, value] : steps_.entries()) {
    if (key == "import" && value == step) break;
    revised.add(key, value);
  }
  steps_ = std::move(revised);
}

std::string Plan::identity() const {
  Strings parts;
  for (const auto& [key, value] : steps_.entries()) {
    if (!is_guarded_in_each_run(key)) parts.insert(parts.end(), {key, value});
  }
  return digest_of_parts(parts);
}

}  // namespace glowplug
