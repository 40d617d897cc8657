#include <prometheus/exposer.h>
#include <prometheus/registry.h>

#include <holdfast/http.hpp>
#include <holdfast/locks.hpp>
#include <holdfast/prometheus.hpp>
#include <holdfast/rows.hpp>

#include "support/eventually.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"
#include "support/net.hpp"

namespace holdfast::test {
namespace {

class Metrics : public testing::Test {
 protected:
  Metrics() { exposer_.RegisterCollectable(registry); }

  std::string scrape() { return http_.send({.url = "http://" + address_ + "/metrics"}).body; }

  void expect_lines(const std::vector<std::string>& lines) {
    const std::string page = scrape();
    for (const std::string& line : lines) {
      EXPECT_THAT(page, testing::HasSubstr("\nholdfast_" + line + '\n'));
    }
  }

  const std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();

 private:
  std::string address_ = "127.0.0.1:" + std::to_string(free_port());
  prometheus::Exposer exposer_{address_};
  Http http_;
};

TEST_F(Metrics, CountLocksByPoolAndNeverByKey) {
  Locks locks{"memory:", {.reentrant = false}};
  locks.observe(lock_metrics(registry));
  const Pool pool = locks.pool("docs");
  pool.acquire("private-key").release();
  const Guard kept = pool.acquire("kept");
  EXPECT_FALSE(pool.try_acquire("kept"));
  const Guard broken = pool.acquire("broken");
  pool.force_release("broken");
  ASSERT_TRUE(eventually(
      [&] { return scrape().find(R"(hold_seconds_count{pool="docs"} 2)") != std::string::npos; }));

  Locks offline{"redis://127.0.0.1:" + std::to_string(free_port()),
                {.policy = Policy::best_effort}};
  offline.observe(lock_metrics(registry));
  offline.acquire("k").release();

  expect_lines({R"(lock_acquisitions_total{outcome="acquired",pool="docs"} 3)",
                R"(lock_acquisitions_total{outcome="skipped",pool="docs"} 1)",
                R"(lock_wait_seconds_count{pool="docs"} 4)", R"(locks_held{pool="docs"} 1)",
                R"(lock_losses_total{pool="docs"} 1)", R"(lock_degraded_total{pool="lock"} 1)",
                R"(locks_held{pool="lock"} 0)"});
  EXPECT_THAT(scrape(), testing::Not(testing::HasSubstr("private-key")));
}

TEST_F(Metrics, CountRowAttemptsAndConflicts) {
  const TempDir folder;
  const Database db{"sqlite:" + folder / "shop.db"};
  db.observe(row_metrics(registry));
  db.execute("CREATE TABLE stock (id INTEGER PRIMARY KEY, quantity INTEGER, version INTEGER)");
  db.execute("INSERT INTO stock VALUES (1, 5, 0)");
  const Table stock = db.table("stock");
  EXPECT_THROW(stock.adjust(1, "quantity", -6), OutOfBounds);
  const auto overtaken_once = [&](Row& row) {
    if (row.version() == 0) db.execute("UPDATE stock SET version = 1");
  };
  stock.update(1, overtaken_once, {.strategy = Strategy::optimistic});
  expect_lines({R"(row_calls_total{operation="adjust",outcome="out_of_bounds",table="stock"} 1)",
                R"(row_calls_total{operation="update",outcome="committed",table="stock"} 1)",
                R"(row_attempts_total{operation="update",table="stock"} 2)",
                R"(row_conflicts_total{operation="update",table="stock"} 1)"});
}

TEST_F(Metrics, CountFanOutOutcomes) {
  Executor workers;
  workers.observe(fanout_metrics(registry, "workers"));
  (void)workers.fan_out_settled(std::vector{1, 2, 3}, [](int item) {
    if (item == 2) throw std::range_error{"two"};
  });
  expect_lines({R"(fanout_items_total{name="workers",outcome="ok"} 2)",
                R"(fanout_items_total{name="workers",outcome="failed"} 1)",
                R"(fanout_item_seconds_count{name="workers"} 3)"});
}

}  // namespace
}  // namespace holdfast::test
