// The work of a client process.
#pragma once

#include <cstdint>
#include <string>

namespace holdfast::torture {

struct ClientSettings {
  int number;
  std::uint64_t seed;
  std::string history;
  std::string store;
  std::string database;
  std::string flaw;  // makes the client a test double
};

/// Works until the history's phase is `over`.
void run_client(const ClientSettings& settings);

}  // namespace holdfast::torture
