#include "sql/pool.hpp"

namespace holdfast::sql {

Pool::Pool(std::unique_ptr<Driver> driver, int size)
    : driver_{std::move(driver)}, places_{driver_->single_connection() ? 1 : size} {}

std::unique_ptr<Connection> Pool::take(const core::Wait& wait, bool returns) {
  if (!places_.enter(wait, returns)) {
    throw Failure{Failure::Kind::interrupted, "all connections were in use (see max_connections)"};
  }
  try {
    while (std::unique_ptr<Connection> connection = take_idle()) {
      if (!connection->hung_up()) return connection;
    }
    return driver_->connect(wait);
  } catch (...) {
    places_.leave();
    throw;
  }
}

std::unique_ptr<Connection> Pool::take_idle() {
  const std::scoped_lock lock{mutex_};
  if (idle_.empty()) return nullptr;
  std::unique_ptr<Connection> connection = std::move(idle_.back());
  idle_.pop_back();
  return connection;
}

void Pool::give_back(std::unique_ptr<Connection> connection, bool returns) {
  if (!connection->broken() && !connection->in_transaction()) {
    const std::scoped_lock lock{mutex_};
    idle_.push_back(std::move(connection));
  }
  connection = nullptr;
  returns ? places_.step_out() : places_.leave();
}

void Pool::close_idle() {
  std::vector<std::unique_ptr<Connection>> closing;
  const std::scoped_lock lock{mutex_};
  closing.swap(idle_);
}

}  // namespace holdfast::sql
