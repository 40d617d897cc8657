// What run, ls and break share.
#pragma once

#include <string>

#include <holdfast/locks.hpp>

#include "cli/arguments.hpp"

namespace holdfast::cli {

/// The flags come before the environment.
LockConfig configuration(const StoreArguments& where);

std::string pool_name(const StoreArguments& where);

/// "lock 'KEY' in pool POOL"
std::string lock_name(const Pool& pool, const std::string& key);

/// "backup.sh (pid 12 on web1, for 3m5s)" for the first few holders. Empty if there are none.
std::string holders_of(const Pool& pool, const std::string& key);

/// To the second. Empty if it is not known.
std::string age(const LockInfo& info);

}  // namespace holdfast::cli
