#include "prepare/run_lease.hpp"

#include <unistd.h>

#include <csignal>
#include <thread>

#include "snapshot/store.hpp"

namespace glowplug {
namespace {

constexpr Seconds lasting{30 * 24 * 3600};

void change_termination(int how) {
  sigset_t termination{};
  ::sigemptyset(&termination);
  ::sigaddset(&termination, SIGTERM);
  ::sigprocmask(how, &termination, nullptr);
}

}  // namespace

void RunLease::renew() {
  const Events events = journal_.read();
  const auto* decided = last_of_kind<protocol::Decided>(events);
  const std::string snapshot = decided != nullptr && decided->served_by != ServedBy::none ? decided->snapshot : "";
  if (snapshot != snapshot_) {  // the run may have started again
    give_back();
    snapshot_ = snapshot;
    const Store store(invocation_);
    // Also one that has been dropped since.
    for (const Shelf& shelf : store.shelves()) {
      if (file_.empty() && !snapshot.empty()) file_ = shelf.take_own_lease(snapshot);
    }
  }
  if (file_.empty()) return;
  change_termination(SIG_BLOCK);
  Shelf::renew_lease(file_, lasting);
}

void RunLease::give_back_if_unused() {
  if (is_first_process_ || !has<protocol::Forked>(journal_.read()) || !journal_.is_attached_elsewhere())
    return give_back();
  renew();
  // A loader's workers, and a client that stood in for the program, end a moment after it.
  for (const Instant end = now() + Seconds(0.2); !file_.empty() && now() < end;) {
    std::this_thread::sleep_for(Seconds(0.005));
    if (!journal_.is_attached_elsewhere()) give_back();
  }
}

void RunLease::give_back() {
  if (file_.empty()) return;
  ::unlink(std::exchange(file_, {}).c_str());
  change_termination(SIG_UNBLOCK);
}

}  // namespace glowplug
