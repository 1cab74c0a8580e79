#include "client/signal_relay.hpp"

#include <gtest/gtest.h>

#include <csignal>

namespace glowplug {
namespace {

using Signals = std::vector<SignalRelay::Signal>;

Instant at(double milliseconds) {
  return Instant(Seconds(milliseconds / 1000));
}

TEST(SignalRelay, OneThatTheWitnessMissesIsForTheClientAlone) {
  SignalRelay relay;
  relay.client_got(SIGTERM, at(0));
  EXPECT_EQ(relay.take_decided(at(19)), Signals());
  EXPECT_EQ(relay.take_decided(at(21)), (Signals{{SIGTERM, false}}));
}

TEST(SignalRelay, OneSightingCoversSignalsThatMerged) {
  SignalRelay relay;
  relay.client_got(SIGHUP, at(0));
  relay.client_got(SIGHUP, at(1));
  relay.witness_got(SIGHUP, at(2));
  EXPECT_EQ(relay.take_decided(at(2)), (Signals{{SIGHUP, true}}));
  relay.client_got(SIGHUP, at(500));
  EXPECT_EQ(relay.take_decided(at(521)), (Signals{{SIGHUP, false}}));
}

TEST(SignalRelay, ContinuingCancelsAStopThatIsStillWaiting) {
  SignalRelay relay;
  relay.client_got(SIGTSTP, at(0));
  relay.witness_got(SIGCONT, at(1));
  relay.client_got(SIGCONT, at(1));
  EXPECT_EQ(relay.take_decided(at(99)), (Signals{{SIGCONT, true}}));
}

}  // namespace
}  // namespace glowplug
