#include "profile/journal.hpp"

#include <sys/shm.h>

#include <algorithm>

#include "base/error.hpp"
#include "probe/journal_format.hpp"

namespace glowplug {

using protocol::JournalHeader;

Journal Journal::create() {
  const int id = ::shmget(IPC_PRIVATE, protocol::journal_bytes, IPC_CREAT | SHM_NORESERVE | 0600);
  if (id < 0) throw errno_error("cannot get shared memory");
  void* memory = ::shmat(id, nullptr, 0);
  ::shmctl(id, IPC_RMID, nullptr);  // Linux still lets others attach it
  if (memory == reinterpret_cast<void*>(-1)) throw errno_error("cannot attach shared memory");
  return {id, memory};
}

Journal Journal::attach(int id) {
  void* memory = ::shmat(id, nullptr, 0);
  if (memory == reinterpret_cast<void*>(-1)) throw errno_error("cannot attach shared memory");
  return {id, memory};
}

Journal::~Journal() {
  if (memory_ != nullptr) ::shmdt(memory_);
}

void Journal::write(const protocol::Event& event) {
  const std::string bytes = protocol::encode(event);
  header().add(bytes.size(), [&](char* place) { std::ranges::copy(bytes, place); });
}

void Journal::hold_exit(bool is_held) {
  header().is_exit_held = is_held ? 1 : 0;
}

bool Journal::is_attached_elsewhere() const {
  shmid_ds status{};
  return ::shmctl(id_, IPC_STAT, &status) != 0 || status.shm_nattch > 1;
}

std::size_t Journal::size() const {
  return header().used;
}

Events Journal::read() const {
  Events events;
  header().for_each([&](std::string_view bytes) {
    if (auto event = protocol::decode<protocol::Event>(bytes)) events.push_back(std::move(*event));
  });
  return events;
}

JournalHeader& Journal::header() const {
  return *static_cast<JournalHeader*>(memory_);
}

}  // namespace glowplug
