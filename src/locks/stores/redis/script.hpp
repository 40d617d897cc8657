// The Lua scripts, and how operations are passed to them.
#pragma once

#include <string>
#include <string_view>

#include "locks/stores/redis/entry.hpp"
#include "locks/stores/redis/protocol.hpp"

namespace holdfast::locks::redis {

std::string_view locks_script();
std::string_view probe_script();

/// The lease as the server keeps it: whole milliseconds, and a century at most.
std::chrono::milliseconds server_lease(const Terms& terms);

/// Gathers operations of one slot into one call of the script.
class ScriptCall {
 public:
  ScriptCall(const Settings& settings, const Layout& layout)
      : settings_{settings}, layout_{layout} {}

  void add(Verb verb, Ticket ticket, const Entry& entry);
  /// Appends the call to `commands`, and starts afresh.
  void finish(Commands& commands, std::string_view script_id, bool sharded);

 private:
  void add_key(std::string_view key);

  const Settings& settings_;
  const Layout& layout_;
  Slot slot_ = 0;
  std::size_t operations_ = 0;
  std::size_t key_count_ = 0;
  std::string keys_;
  std::string arguments_;
};

}  // namespace holdfast::locks::redis
