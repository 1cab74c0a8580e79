// Libraries that offer their symbols to all later ones.
#include "probe/python/offers.hpp"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

struct Offer {
  Offer* earlier;
  char* name;
};

std::atomic<Offer*> latest = nullptr;
// A program that opens a library for each call must not fill the memory.
std::atomic<int> waiting = 0;
constexpr int most_waiting = 4096;

PyObject* take_offers(PyObject*, PyObject*) {
  PyObject* names = PyList_New(0);
  for (Offer* offer = latest.exchange(nullptr); offer != nullptr; --waiting) {
    append(names, bytes(offer->name));
    std::free(offer->name);
    std::free(std::exchange(offer, offer->earlier));
  }
  return names;
}

}  // namespace

void notice_offer(const char* name) {
  if (waiting >= most_waiting) return;
  ++waiting;
  auto* offer = static_cast<Offer*>(std::malloc(sizeof(Offer)));
  *offer = {latest.load(), ::strdup(name)};
  while (!latest.compare_exchange_weak(offer->earlier, offer)) {
  }
}

void add_offers(PyObject* module) {
  define(module, "take_offers", take_offers);
}

}  // namespace glowplug::probe
