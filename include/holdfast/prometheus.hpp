// Observers that count in a prometheus-cpp registry. Link holdfast::prometheus.
//
//   locks.observe(hf::lock_metrics(registry));
//
// Series are labelled by pool, table or name, and never by key. Several observers may share a
// registry, which they keep alive.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include <holdfast/locks/reports.hpp>
#include <holdfast/outcome.hpp>
#include <holdfast/row_options.hpp>

namespace prometheus {
class Registry;
}

namespace holdfast {

/// For Locks::observe. Set it before the first lock is taken, or the count of holds will be off.
[[nodiscard]] std::function<void(const LockEvent&)> lock_metrics(
    const std::shared_ptr<prometheus::Registry>& registry);

/// For Database::observe.
[[nodiscard]] std::function<void(const RowEvent&)> row_metrics(
    const std::shared_ptr<prometheus::Registry>& registry);

/// For Executor::observe and Http::observe. `name` tells one from another.
[[nodiscard]] ItemObserver fanout_metrics(const std::shared_ptr<prometheus::Registry>& registry,
                                          std::string name);

}  // namespace holdfast
