#include <fmt/core.h>

#include "cli/lock_store.hpp"
#include "cli/report.hpp"

namespace holdfast::cli {

int execute(const BreakArguments& arguments) {
  const Locks locks{configuration(arguments.where)};
  const Pool pool = locks.pool(pool_name(arguments.where));
  const std::string name = lock_name(pool, arguments.key);
  const std::string holders = holders_of(pool, arguments.key);
  if (pool.force_release(arguments.key)) {
    note(fmt::format("broke {}{}", name, holders.empty() ? "" : ", held by " + holders));
  } else {
    note(fmt::format("nobody holds {} on {}", name, locks.store()));
  }
  return 0;
}

}  // namespace holdfast::cli
