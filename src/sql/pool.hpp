// A bounded pool of connections, which callers use through a Session.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "sql/connection.hpp"
#include "sql/turnstile.hpp"

namespace holdfast::sql {

class Pool {
 public:
  Pool(std::unique_ptr<Driver> driver, int size);

  [[nodiscard]] const Driver& driver() const { return *driver_; }

 private:
  friend class Session;

  std::unique_ptr<Connection> take(const core::Wait& wait, bool returns);
  std::unique_ptr<Connection> take_idle();
  /// Closes a connection that is broken or still in a transaction.
  void give_back(std::unique_ptr<Connection> connection, bool returns);
  void close_idle();

  std::unique_ptr<Driver> driver_;
  Turnstile places_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace holdfast::sql
