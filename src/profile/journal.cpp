#include "profile/journal.hpp"

#include <sys/shm.h>

#include <algorithm>

#include "base/error.hpp"
#include "probe/python/protocol.hpp"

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

void Journal::write(const Message& entries) {
  auto* header = static_cast<JournalHeader*>(memory_);
  const std::string bytes = entries.encode();
  std::ranges::copy(bytes, reinterpret_cast<char*>(header + 1) + header->used.fetch_add(bytes.size()));
}

std::size_t Journal::size() const {
  const auto* header = static_cast<const JournalHeader*>(memory_);
  return std::min<std::size_t>(header->used, protocol::journal_bytes - sizeof(JournalHeader));
}

Message Journal::read() const {
  return Message::decode({static_cast<const char*>(memory_) + sizeof(JournalHeader), size()});
}

}  // namespace glowplug
