// Listing and breaking locks, whoever made them. Both block, and throw Unavailable or ConfigError.
// Call them without the session's mutex.
#pragma once

#include <string_view>
#include <vector>

#include "locks/store.hpp"
#include "locks/stores/zookeeper/layout.hpp"
#include "locks/stores/zookeeper/session.hpp"

namespace holdfast::locks::zk {

/// Leaves out the nodes of this session.
std::vector<LockInfo> list_locks(Session& session, const Filter& filter);

/// Deletes the holders' nodes, and gives their names.
std::vector<NodeName> break_lock(Session& session, std::string_view pool, std::string_view key);

}  // namespace holdfast::locks::zk
