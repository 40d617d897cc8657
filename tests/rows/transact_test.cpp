// Transactions and once keys.
#include <algorithm>
#include <atomic>
#include <latch>
#include <random>

#include "fixture.hpp"

namespace holdfast::test {
namespace {

TEST_P(Rows, ATransactionCommitsAllOrNothing) {
  create("orders", "id INT PRIMARY KEY");
  const auto order = [&](int id, int inks) {
    return db.transact([&](Tx& tx) {
      const Row pen = tx.adjust(stock, 1, "quantity", -1);
      EXPECT_TRUE(tx.read(stock, 1).values() == pen.values());
      EXPECT_EQ(tx.execute("INSERT INTO orders VALUES (?)", id), 1);
      EXPECT_EQ(tx.query("SELECT id FROM orders WHERE id = ?", id).size(), 1);
      tx.adjust(stock, 2, "quantity", -inks);
    });
  };
  EXPECT_EQ(order(1, 2).attempts, 1);
  EXPECT_THROW(order(2, 9), OutOfBounds);
  EXPECT_THROW(order(1, 1), DatabaseError);
  EXPECT_EQ(quantity(1), 4);
  EXPECT_EQ(quantity(2), 3);
  EXPECT_EQ(number("SELECT COUNT(*) FROM orders"), 1);
}

TEST_P(ServerRows, AKeyBeyondItsColumnsRangeIsNotFoundOnARetryEither) {
  create("small", "id INT PRIMARY KEY, version BIGINT NOT NULL");
  const Table small = db.table("small");
  int runs = 0;
  const auto body = [&](Tx& tx) {
    EXPECT_THROW((void)tx.read(small, std::int64_t{1} << 40), NotFound);
    if (++runs > 1) return;
    (void)tx.read(stock, 2);
    while_locked([&] { EXPECT_ANY_THROW((void)tx.read(stock, 1)); });
  };
  db.transact(body, {.timeout = patience});
  EXPECT_EQ(runs, 2);
}

TEST_P(Rows, ATransactionWhoseTokenNoStepChecksWritesNothing) {
  const auto by_step = [&](Tx& tx) { tx.adjust(stock, 1, "quantity", 1); };
  const auto by_sql = [&](Tx& tx) { tx.execute("UPDATE stock SET quantity = 0"); };
  EXPECT_ERROR(db.transact(by_step, {.fence = 1}), InvalidArgument, "unchecked");
  EXPECT_ERROR(db.transact(by_sql, {.fence = 1}), InvalidArgument, "unchecked");
  EXPECT_NO_THROW(db.transact([](Tx& tx) { (void)tx.query("SELECT 1"); }, {.fence = 1}));
  EXPECT_EQ(quantity(), 5);
}

TEST_P(Rows, ABodyMayGoOnAfterARefusalButNotAfterADatabaseError) {
  db.transact([&](Tx& tx) {
    EXPECT_THROW(tx.adjust(stock, 1, "quantity", -9), OutOfBounds);
    EXPECT_THROW(tx.adjust(stock, 3, "quantity", -1), NotFound);
    for (const char* ending : {"/* early */ commit", "# note\nCOMMIT", "ROLLBACK AND CHAIN"}) {
      EXPECT_ERROR(tx.execute(ending), InvalidArgument, "would end");
    }
    tx.execute("SAVEPOINT before_it");
    tx.adjust(stock, 1, "quantity", 10);
    tx.execute("ROLLBACK TO SAVEPOINT before_it");
    EXPECT_ERROR(tx.read(Database{url}.table("stock"), 1), InvalidArgument, "another Database");
    tx.update(stock, 1, add(1));
  });
  const auto swallow = [&](Tx& tx) {
    tx.adjust(stock, 1, "quantity", 1);
    EXPECT_THROW(tx.execute("INSERT INTO stock (id) VALUES (1)"), DatabaseError);
    EXPECT_THROW(tx.adjust(stock, 1, "quantity", 1), DatabaseError);
  };
  EXPECT_THROW(db.transact(swallow), DatabaseError);
  EXPECT_EQ(quantity(), 6);
}

TEST_P(Rows, BasketsInAnyOrderAllFinishWithTheirOrderRowOrNothing) {
  create("orders", "id INT PRIMARY KEY");
  run("INSERT INTO stock VALUES (3, 'nib', 0, 0), (4, 'pad', 0, 0)");
  set_quantity(60);
  std::atomic<int> placed{0};
  in_parallel(8, [&](int buyer) {
    std::mt19937 random{static_cast<unsigned>(buyer)};
    std::array basket{1, 2, 3, 4};
    for (int n = 0; n < 10; ++n) {
      std::ranges::shuffle(basket, random);
      const auto buy = [&](Tx& tx) {
        tx.execute("INSERT INTO orders VALUES (?)", buyer * 100 + n);
        for (const int product : basket) tx.adjust(stock, product, "quantity", -1);
      };
      try {
        EXPECT_LE(db.transact(buy, {.timeout = patience}).attempts, 4);
        ++placed;
      } catch (const OutOfBounds&) {
        EXPECT_EQ(quantity(), 0);
      }
    }
  });
  EXPECT_EQ(placed, 60);
  EXPECT_EQ(number("SELECT COUNT(*) FROM orders"), 60);
  EXPECT_EQ(number("SELECT SUM(ABS(quantity)) FROM stock"), 0);
}

TEST_P(ServerRows, ARealDeadlockIsRunAgainEvenIfTheBodyCatchesIt) {
  std::latch both_hold_one{2};
  std::atomic<int> attempts{0};
  in_parallel(2, [&](int i) {
    bool first = true;
    const auto cross = [&](Tx& tx) {
      const char* const sql = "UPDATE stock SET quantity = quantity + 1 WHERE id = ?";
      tx.execute(sql, 1 + i);
      if (std::exchange(first, false)) both_hold_one.arrive_and_wait();
      try {
        tx.execute(sql, 2 - i);
      } catch (const std::exception&) {
        throw SoldOut{};
      }
    };
    attempts += db.transact(cross, {.timeout = patience}).attempts;
  });
  EXPECT_GE(attempts, 3);
  EXPECT_EQ(quantity(1), 7);
  EXPECT_EQ(quantity(2), 7);
}

// On MariaDB the stale write is error 1020, and on PostgreSQL a serialization failure.
TEST_P(ServerRows, EachAttemptUnderSnapshotIsolationGetsAFreshSnapshot) {
  const Database strict{url, {.max_connections = 1}};
  const Table table = strict.table("stock");
  strict.execute(is_mysql() ? "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"
                            : "SET default_transaction_isolation = 'repeatable read'");
  const bool has_1020 = is_mysql() && !MariaDbServer::is_mysql();
  for (const bool snapshot : {false, has_1020}) {
    if (snapshot) strict.execute("SET innodb_snapshot_isolation = ON");
    int runs = 0;
    const auto overtaken = [&](Tx& tx) {
      (void)tx.read(table, 1);
      if (++runs < 3) add_by_sql(1);
      tx.adjust(table, 1, "quantity", 10);
    };
    EXPECT_EQ(strict.transact(overtaken, {.strategy = Strategy::optimistic}).attempts, 3);
  }
  EXPECT_EQ(quantity(), 5 + 2 * 12);
}

TEST_P(PostgresRows, SerializableTransactionsAndUpdatesReachAnExactTotal) {
  const Database strict{url + "?options=-c%20default_transaction_isolation%3Dserializable"};
  const Table table = strict.table("stock");
  in_parallel(6, [&](int i) {
    for (int n = 0; n < 10; ++n) {
      table.adjust(1, "quantity", 1,
                   {.strategy = static_cast<Strategy>(i % 3), .timeout = patience});
      strict.transact([&](Tx& tx) { tx.update(table, 1, add(1)); }, {.timeout = patience});
    }
  });
  EXPECT_EQ(quantity(), 125);
}

TEST_P(MariaDbRows, AStatementThatWouldCommitByItselfIsRefusedInATransaction) {
  const auto with_ddl = [&](Tx& tx) {
    tx.adjust(stock, 1, "quantity", 1);
    tx.execute("CREATE TABLE surprise (id INT)");
  };
  EXPECT_THROW(db.transact(with_ddl), InvalidArgument);
  EXPECT_EQ(quantity(), 5);
}

TEST_P(Rows, ARepeatedOnceKeyChangesNothing) {
  EXPECT_ERROR(stock.adjust(1, "quantity", -5, {.once = "a"}), ConfigError, "create_journal");
  in_parallel(4, [&](int) { db.create_journal({.timeout = patience}); });
  EXPECT_FALSE(stock.adjust(1, "quantity", -5, {.once = "a"}).replayed);
  const Updated again = db.table("stock").adjust("1", "quantity", -5, {.once = "a"});
  EXPECT_TRUE(again.replayed);
  EXPECT_EQ(again.row.get<int>("quantity"), 0);

  int runs = 0;
  for (const bool replayed : {false, true}) {
    EXPECT_EQ(stock.update(1, [&](Row&) { ++runs; }, {.once = 7}).replayed, replayed);
    EXPECT_EQ(db.transact([&](Tx&) { ++runs; }, {.once = 8}).replayed, replayed);
  }
  EXPECT_EQ(runs, 2);
}

TEST_P(Rows, AOnceKeyBelongsToOneRequestAndARefusalDoesNotSpendIt) {
  db.create_journal();
  EXPECT_THROW(stock.adjust(1, "quantity", -9, {.once = "a"}), OutOfBounds);
  EXPECT_FALSE(stock.adjust(1, "quantity", -1, {.once = "a"}).replayed);
  EXPECT_ERROR(stock.adjust(1, "quantity", -2, {.once = "a"}), InvalidArgument, "by -1");
  EXPECT_ERROR(stock.adjust(2, "quantity", -1, {.once = "a"}), InvalidArgument, "its own key");
  EXPECT_ERROR(stock.adjust(1, "quantity", -1, {.once = ""}), InvalidArgument, "1 to 255");
  EXPECT_ERROR(stock.adjust(1, "quantity", -1, {.once = std::string(256, 'k')}), InvalidArgument,
               "1 to 255");
  EXPECT_EQ(quantity(1) + quantity(2), 9);
}

TEST_P(Rows, AdjustsWithOnceKeysShareAWriteAndEachKeyCountsOnce) {
  db.create_journal();
  stock.adjust(1, "quantity", -4, {.once = "old"});
  std::atomic<int> replays{0};
  const auto adjust = [&](int by, const char* once) -> std::function<void()> {
    return [&, by, once] {
      replays += stock.adjust(1, "quantity", by, {.once = once}).replayed ? 1 : 0;
    };
  };
  const auto refused = [&] { EXPECT_THROW(adjust(-99, "big")(), OutOfBounds); };
  together(stock, {adjust(1, "a"), adjust(-4, "old"), refused, adjust(1, "b"), adjust(1, "c")});
  together(stock, {refused, adjust(1, "d"), adjust(1, "e")});
  together(stock, {adjust(1, "f"), adjust(1, "g"), adjust(1, "g"), adjust(1, "b")});
  EXPECT_EQ(replays, 3);
  EXPECT_EQ(quantity(), 8);
  EXPECT_EQ(number("SELECT COUNT(*) FROM holdfast_journal"), 8);
}

TEST_P(Rows, OnceKeysAreComparedAsBytes) {
  db.create_journal();
  const std::vector<std::string> keys{
      "a", "A", "a ", {"a\0", 2}, "á", "\xff", std::string(255, 'k')};
  for (const std::string& once : keys) {
    EXPECT_FALSE(stock.adjust(1, "quantity", 1, {.once = once}).replayed);
  }
  EXPECT_EQ(quantity(), 12);
}

TEST_P(Rows, ARivalWithTheSameOnceKeyWaitsForTheVerdictOnTheFirst) {
  db.create_journal();
  for (const bool commits : {true, false}) {
    const TransactOptions options{.timeout = patience, .once = commits ? "kept" : "undone"};
    const auto sell = [&](Tx& tx) { tx.adjust(stock, 1, "quantity", -1); };
    std::future<Committed> rival;
    const auto linger = [&](Tx& tx) {
      sell(tx);
      rival = std::async(std::launch::async, [&] { return db.transact(sell, options); });
      EXPECT_EQ(rival.wait_for(100ms), std::future_status::timeout);
      if (!commits) throw SoldOut{};
    };
    try {
      db.transact(linger, options);
    } catch (const SoldOut&) {
      EXPECT_FALSE(commits);
    }
    EXPECT_EQ(rival.get().replayed, commits);
  }
  EXPECT_EQ(quantity(), 3);
}

TEST_P(Rows, PruningForgetsOnlyOldKeys) {
  db.create_journal();
  stock.adjust(1, "quantity", 1, {.once = "new"});
  db.transact(
      [](Tx& tx) {
        for (int i = 0; i < 1100; ++i) {
          const Value old = Value{std::to_string(i)}.to<Blob>();
          tx.execute("INSERT INTO holdfast_journal VALUES (?, ?, 0, ?)", old, old, i);
        }
      },
      {.timeout = patience});
  EXPECT_EQ(db.prune_journal(forever), 0);
  EXPECT_EQ(db.prune_journal(std::chrono::minutes{10}), 1100);
  EXPECT_TRUE(stock.adjust(1, "quantity", 1, {.once = "new"}).replayed);
  EXPECT_EQ(db.prune_journal(0s), 1);
  EXPECT_FALSE(stock.adjust(1, "quantity", 1, {.once = "new"}).replayed);
}

}  // namespace
}  // namespace holdfast::test
