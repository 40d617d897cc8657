// The tables that the clients work on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace holdfast::torture {

struct Tables {
  std::vector<std::int64_t> counters{};
  std::vector<std::int64_t> counter_versions{};
  std::vector<std::int64_t> balances{};
  std::vector<std::int64_t> ledger{};  // the id of each transfer that was committed
  std::vector<std::int64_t> tallies{};
};

/// The worker's own column in the one row of `tallies`.
std::string column_of(int worker);

void create_tables(const std::string& database);
Tables read_tables(const std::string& database);

}  // namespace holdfast::torture
