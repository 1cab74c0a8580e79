// Causes that are known by what a thread waited for, or by the functions on its stack. The last rows for waits take any
// that is left.
#include "trace/rules/cures.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "trace/rules/rules.hpp"

namespace glowplug::trace {
namespace {

bool is_at_import(const Sighting& sighting, const Result& /*result*/) {
  return !sighting.package.empty();
}

bool is_before_a_checkpoint(const Sighting& sighting, const Result& result) {
  return std::ranges::any_of(result.marked_calls, [&](const MarkedCall& call) {
    return call.name == probe::loading_a_checkpoint && call.pid == sighting.pid && call.time_s > sighting.start_s;
  });
}

// A program at work waits for its own threads and workers all the time, for a moment.
bool is_one_long_wait(const Sighting& sighting, const Result& result) {
  return sighting.seconds >= 1 && std::ranges::any_of(result.stretches, [&](const Stretch& stretch) {
           return stretch.phase == sighting.phase && stretch.seconds >= 1;
         });
}

// In a long run, many a wait adds up to seconds.
bool if_it_weighs(const Seen& seen, Finding& /*finding*/) {
  return seen.seconds >= seen.result.wall_s / 10 || is_one_long_wait(*seen.sightings.front(), seen.result);
}

bool weigh_against_the_run(const Seen& seen, Finding& finding) {
  if (seen.seconds < seen.result.wall_s / 10) finding.severity = Severity::note;
  return true;
}

bool offer_switches(const Seen& seen, Finding& finding) {
  const auto switches = seen.around.switches.find(seen.sightings.front()->package);
  if (switches != seen.around.switches.end()) {
    finding.fix = advice("The code that waits reads " + join(switches->second, ", ") + ", which may switch it off.") +
                  finding.fix;
  }
  return true;
}

bool add_to_hosts(const Seen& seen, Finding& finding) {
  const Surroundings& around = seen.around;
  Strings entries;
  for (const Sighting* sighting : seen.sightings) {
    const std::string& host = seen.result.phases[sighting->phase].wait.subject;
    std::string entry;
    if (host == around.host_name || host.starts_with(around.host_name + ".")) entry = around.host_address + " " + host;
    // The way back, from an address to its name.
    if (host.starts_with("::ffff:127.") || host.starts_with("127.") || host == "::1") entry = host + " localhost";
    if (host == around.host_address || host == "::ffff:" + around.host_address) entry = host + " " + around.host_name;
    if (!host.empty() && !entry.empty() && std::ranges::count(entries, entry) == 0) entries.push_back(entry);
  }
  if (entries.empty()) return true;
  finding.evidence += " This machine has to ask for its own name or address.";
  finding.fix =
      fmt::format("printf '%s\\n' {} | {}tee -a /etc/hosts\n", shell_join(entries), around.is_root ? "" : "sudo ") +
      advice("Or mend the name servers in /etc/resolv.conf.");
  finding.needs_administrator = true;
  return true;
}

// Ranks on several machines never start quite together.
bool weigh_rendezvous(const Seen& seen, Finding& finding) {
  if (seen.result.interrupted || seen.result.wait_status != 0) return true;
  finding.severity = Severity::note;
  finding.evidence += " They came in the end.";
  return true;
}

bool name_the_holder(const Seen& seen, Finding& finding) {
  if (const std::string& holder = seen.phase().wait.subject; !holder.empty()) {
    finding.fix = advice("To see whether the holder is still at work:") +
                  fmt::format("ps -o pid,user,etime,stat,args -p {}\n", holder) + finding.fix;
  }
  return true;
}

bool keep_the_fonts(const Seen& seen, Finding& finding) {
  const CachePlace& place = seen.around.font_cache;
  if (const std::string loss = how_it_is_lost(place); !loss.empty()) {
    finding.evidence += fmt::format(" Its folder, {}, {}.", place.folder.native(), loss);
    finding.fix = keep_cache(seen.around, "MPLCONFIGDIR", "matplotlib");
  } else {
    finding.severity = Severity::note;
    finding.evidence += fmt::format(" It keeps the list in {}.", place.folder.native());
  }
  return true;
}

std::vector<Cure> table() {
  using enum Awaited;
  const std::vector on_the_network{network, lookup};
  const auto switched_off_by = [&](const char* package, const std::string& setting) {
    return Cure{"network-at-import",
                {on_the_network, {package}, is_at_import},
                0.25,
                "The package asks the network for news each time that it is imported.",
                "export " + setting + "\n"};
  };
  return {
      {"font-cache",
       {{},
        {"matplotlib.font_manager.findSystemFonts", "matplotlib.font_manager.addfont",
         "matplotlib.font_manager.json_dump"}},
       0.25,
       "Matplotlib had no list of fonts, and made one.",
       advice("Nothing, unless each start has a new home folder: then point MPLCONFIGDIR at one that lasts."),
       Severity::warning,
       keep_the_fonts},
      {"model-download",
       {{network, lookup, thread},
        {"huggingface_hub.file_download.http_get", "huggingface_hub.file_download.xet_get",
         "torch.hub.download_url_to_file"}},
       1,
       "It was downloading files that its cache lacked.",
       advice("If every start downloads them, point HF_HOME or TORCH_HOME at a folder that lasts."),
       Severity::note},
      {"model-hub",
       {{network, lookup, timer}, {"huggingface_hub"}},
       0.5,
       "The hub is asked about each file at every start, even one that is in the cache, and a hub that cannot be "
       "reached costs a timeout each time.",
       advice("Once the files are in the cache:") + "export HF_HUB_OFFLINE=1\n"},
      switched_off_by("albumentations", "NO_ALBUMENTATIONS_UPDATE=1"),
      switched_off_by("litellm", "LITELLM_LOCAL_MODEL_COST_MAP=True"),
      switched_off_by("ultralytics", "YOLO_OFFLINE=true"),
      {"name-lookup",
       {{lookup}},
       0.5,
       "A name server is slow or does not answer.",
       advice("Add the host to /etc/hosts, or mend the name servers in /etc/resolv.conf."),
       Severity::warning,
       add_to_hosts},
      {"network-at-import",
       {{network}, {}, is_at_import},
       0.25,
       "The package asks the network as it is imported, as for a newer version of itself.",
       advice("Look for its offline setting, or import it only where it is needed."),
       Severity::warning,
       offer_switches},
      {"missing-rank",
       {{listener, network, timer, thread, file},
        {"torch.distributed.rendezvous", "torch.distributed.elastic.rendezvous",
         "torch.distributed.distributed_c10d.init_process_group", "jax._src.distributed.initialize"}},
       1,
       "It was waiting for the job's other ranks, and goes on only when all have come.",
       advice(
           "Start as many processes as the world size says (WORLD_SIZE, --nnodes), and look for one that has failed.") +
           advice("Each needs a rank of its own and the same MASTER_ADDR and MASTER_PORT, with no firewall between."),
       Severity::warning,
       weigh_rendezvous},
      {"lock-wait",
       {{lock}},
       0.5,
       "Programs that share a cache take turns at its lock.",
       advice("Let the holder finish, or give this program a cache folder of its own. Remove a lock file only if its "
              "owner is gone."),
       Severity::warning,
       name_the_holder},
      {"network-wait",
       {{network}},
       1,
       "",
       advice(
           "Check that the peer can be reached from here, and any proxy. If a start can do without it, skip the call."),
       Severity::warning,
       if_it_weighs},
      {"long-wait",
       {{child}},
       1,
       "",
       advice("Keep that command's result between runs, or start it early and wait for it later."),
       Severity::note,
       if_it_weighs},
      {"long-wait",
       {{timer}},
       1,
       "",
       advice("Shorten the pause, or wait for the event that it stands in for."),
       Severity::note,
       if_it_weighs},
      {"long-wait",
       {{file, listener}},
       1,
       "",
       advice("Look into whatever should have come: it is slow, or has failed."),
       Severity::note,
       if_it_weighs},
      {"long-wait",
       {{thread, pipe}, {}, is_one_long_wait},
       1,
       "Nothing else in the program was at work.",
       advice("See what that line waits for, and who should have answered."),
       Severity::note},
      {"random-init",
       {{}, {"torch.nn.init"}, is_before_a_checkpoint},
       0.5,
       "It made random weights, and then loaded a checkpoint.",
       advice("If the checkpoint has every weight and buffer, build the model without values, and adopt its tensors:") +
           advice("  with torch.device(\"meta\"): model = ...") +
           advice("  model.load_state_dict(checkpoint, assign=True)"),
       Severity::warning,
       weigh_against_the_run},
  };
}

}  // namespace

std::span<const Cure> all_cures() {
  static const std::vector<Cure> cures = table();
  return cures;
}

}  // namespace glowplug::trace
