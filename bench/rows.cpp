// Rows, beside the plain SQL that one would write instead. Every operation takes one from the stock
// for each of its rows, and every round checks the total.
#include <algorithm>
#include <array>
#include <random>

#include <fmt/core.h>

#include <holdfast/rows.hpp>

#include "harness/workload.hpp"
#include "peers/sql_client.hpp"
#include "support/sql_servers.hpp"

namespace holdfast::bench {
namespace {

constexpr std::int64_t supply = 1'000'000'000;  // of each row
constexpr int basket_size = 3;

constexpr const char* guarded_sql =
    "UPDATE stock SET quantity = quantity - 1, version = version + 1 WHERE id = ? AND quantity >= "
    "1";
constexpr const char* order_sql = "INSERT INTO orders (id) VALUES (?)";

// One thread's choices.
class Buyer {
 public:
  explicit Buyer(const Setting& setting) : rows_{1, setting.number("rows")} {}

  std::int64_t row() { return rows_(random_); }
  std::int64_t new_order() { return static_cast<std::int64_t>(random_() >> 1); }
  std::array<std::int64_t, basket_size> basket() { return {row(), row(), row()}; }

 private:
  std::mt19937_64 random_{std::random_device{}()};
  std::uniform_int_distribution<std::int64_t> rows_;
};

DriverFactory with_holdfast(void (*buy)(const Database&, const Table&, Buyer&)) {
  return [buy](const Setting& setting) -> OperationMaker {
    const Database db{setting.text("url"), {.max_connections = setting.number("connections")}};
    return [buy, db, stock = db.table("stock"), &setting](int) -> Operation {
      return [buy, db, stock, buyer = Buyer{setting}](Lap& lap) mutable {
        try {
          buy(db, stock, buyer);
        } catch (const TimedOut&) {
          lap.give_up();
        }
      };
    };
  };
}

const Driver adjust{"rows-adjust",
                    with_holdfast([](const Database&, const Table& stock, Buyer& buyer) {
                      stock.adjust(buyer.row(), "quantity", -1);
                    })};

const Driver update{
    "rows-update", with_holdfast([](const Database&, const Table& stock, Buyer& buyer) {
      stock.update(buyer.row(),
                   [](Row& row) { row.set("quantity", row.get<std::int64_t>("quantity") - 1); });
    })};

const Driver once{"rows-once", with_holdfast([](const Database&, const Table& stock, Buyer& buyer) {
                    stock.adjust(buyer.row(), "quantity", -1, {.once = buyer.new_order()});
                  })};

const Driver transact{"rows-transact",
                      with_holdfast([](const Database& db, const Table& stock, Buyer& buyer) {
                        const auto basket = buyer.basket();
                        db.transact([&](Tx& tx) {
                          for (const std::int64_t id : basket) tx.adjust(stock, id, "quantity", -1);
                          tx.execute(order_sql, buyer.new_order());
                        });
                      })};

// `prepare` gives one thread's operation, which returns false if it gave up.
using Purchase = std::function<bool(Buyer&)>;
DriverFactory with_sql(Purchase (*prepare)(SqlClient&)) {
  return [prepare](const Setting& setting) -> OperationMaker {
    return [prepare, &setting](int) -> Operation {
      const auto client = SqlClient::connect(setting.text("url"));
      return [client, buy = prepare(*client), buyer = Buyer{setting}](Lap& lap) mutable {
        if (!buy(buyer)) lap.give_up();
      };
    };
  };
}

Purchase guarded_purchase(SqlClient& client) {
  return
      [write = client.prepare(guarded_sql)](Buyer& buyer) { return write({buyer.row()})[0] == 1; };
}

// Reads the row, as a function that decides on it must, and writes it unless another has.
auto read_and_write(SqlClient& client, const std::string& lock) {
  return [read = client.prepare("SELECT * FROM stock WHERE id = ?" + lock),
          write = client.prepare(
              "UPDATE stock SET quantity = ?, version = ? WHERE id = ? AND version = ?")](
             std::int64_t id) {
    const SqlClient::Numbers& row = read({id});
    return write({row[1] - 1, row[2] + 1, id, row[2]})[0] == 1;
  };
}

Purchase optimistic_purchase(SqlClient& client) {
  return [attempt = read_and_write(client, "")](Buyer& buyer) {
    const std::int64_t id = buyer.row();
    for (int tries = 0; tries < 3; ++tries) {
      if (attempt(id)) return true;
    }
    return false;
  };
}

Purchase locked_purchase(SqlClient& client) {
  return [&client, attempt = read_and_write(client, " FOR UPDATE")](Buyer& buyer) {
    client.command("BEGIN");
    const bool done = attempt(buyer.row());
    client.command("COMMIT");
    return done;
  };
}

// An order's row is the usual idempotency key. Rows are taken in order, or baskets would deadlock.
template <std::size_t Rows>
Purchase recorded_purchase(SqlClient& client) {
  return [&client, write = client.prepare(guarded_sql),
          record = client.prepare(order_sql)](Buyer& buyer) {
    std::array<std::int64_t, Rows> basket{};
    std::ranges::generate(basket, [&] { return buyer.row(); });
    std::ranges::sort(basket);
    client.command("BEGIN");
    record({buyer.new_order()});
    for (const std::int64_t id : basket) write({id});
    client.command("COMMIT");
    return true;
  };
}

const Driver guarded{"sql-guarded", with_sql(guarded_purchase)};
const Driver optimistic{"sql-optimistic", with_sql(optimistic_purchase)};
const Driver locked{"sql-locked", with_sql(locked_purchase)};
const Driver keyed{"sql-keyed", with_sql(recorded_purchase<1>)};
const Driver basket{"sql-basket", with_sql(recorded_purchase<basket_size>)};

struct Shape {
  bool postgres = false;
  int processes = 1;
  int threads = 64;
  int rows = 1;
  int spare_columns = 0;
  int sold_each = 1;
};

Stage open_shop(const Shape& shape) {
  std::shared_ptr<test::SqlServer> server;
  if (shape.postgres) server = std::make_shared<test::PostgresServer>();
  if (!shape.postgres) server = std::make_shared<test::MariaDbServer>();
  const Database db{server->url()};
  const auto run = [&](const std::string& sql) {
    db.execute(sql, {}, {.timeout = test::patience});
  };

  std::string columns = "id BIGINT PRIMARY KEY, quantity BIGINT NOT NULL, version BIGINT NOT NULL";
  for (int i = 0; i < shape.spare_columns; ++i)
    columns += fmt::format(", spare{0} BIGINT DEFAULT {0}", i);
  run(fmt::format("CREATE TABLE stock ({})", columns));
  run("CREATE TABLE orders (id BIGINT PRIMARY KEY)");
  std::string insert = "INSERT INTO stock (id, quantity, version) VALUES ";
  for (int id = 1; id <= shape.rows; ++id)
    insert += fmt::format("{}({}, {}, 0)", id > 1 ? ", " : "", id, supply);
  run(insert);
  db.create_journal();

  const auto check = [db, shape, sold = std::int64_t{0}](const Contender&,
                                                         std::uint64_t operations) mutable {
    sold += static_cast<std::int64_t>(operations) * shape.sold_each;
    const Row total = db.query("SELECT SUM(quantity), SUM(version) FROM stock").at(0);
    if (total.get<std::int64_t>(0) != supply * shape.rows - sold ||
        total.get<std::int64_t>(1) != sold) {
      throw std::runtime_error{"the stock does not match what was sold"};
    }
  };
  return {.arguments = {{"url", server->url()}}, .servers = server, .check = check};
}

std::vector<Workload> all_workloads() {
  const Contender with_adjust{"holdfast adjust", Language::cpp, "rows-adjust"};
  const Contender with_update{"holdfast update", Language::cpp, "rows-update"};
  const Contender with_guard{"guarded UPDATE", Language::cpp, "sql-guarded"};
  const Contender with_lock{"FOR UPDATE", Language::cpp, "sql-locked"};
  const Contender with_tries{"3 optimistic tries", Language::cpp, "sql-optimistic"};

  std::vector<Workload> all;
  const auto add = [&](const std::string& id, const std::string& title, const Shape& shape,
                       std::vector<Contender> contenders, std::optional<double> factor = {}) {
    std::vector<Target> targets{Target::at_most("gave_up", 0)};
    if (factor) targets.push_back(Target::times(*factor, {contenders.at(1).name}));
    all.push_back(
        {.id = id + (shape.postgres ? "-postgres" : "-mariadb"),
         .title = fmt::format("{}, {} x {} threads", title, shape.processes, shape.threads),
         .processes = shape.processes,
         .threads = shape.threads,
         .arguments = {{"rows", std::to_string(shape.rows)},
                       {"connections", std::to_string(DatabaseOptions{}.max_connections)}},
         .stage = [shape] { return open_shop(shape); },
         .contenders = std::move(contenders),
         .targets = std::move(targets)});
  };

  for (const bool postgres : {false, true}) {
    const Shape one{.postgres = postgres};
    add("S1-adjust", "one hot row", one, {with_adjust, with_guard}, 5);
    add("S1-update", "one hot row", one, {with_update, with_lock, with_tries}, 5);
    const Shape four{.postgres = postgres, .processes = 4, .threads = 16};
    add("S2-adjust", "one hot row", four, {with_adjust, with_guard}, 2);
    add("S2-update", "one hot row", four, {with_update, with_lock, with_tries}, 2);
  }
  for (const int threads : {1, 64}) {
    const Shape cold{.threads = threads, .rows = 10'000};
    for (const auto& [verb, ours] : {std::pair{"adjust", with_adjust}, {"update", with_update}}) {
      std::vector contenders{ours, with_tries, with_guard};
      // The peers have a connection for each thread, and holdfast's default pool does not.
      if (threads > 1)
        contenders.push_back(
            {"holdfast, 64 connections", Language::cpp, ours.driver, {{"connections", "64"}}});
      add(fmt::format("S3-{}-{}", verb, threads), "10,000 rows", cold, contenders, 1);
    }
  }
  for (const bool postgres : {false, true}) {
    add("S4-transact", "an order row and 3 of 100 rows",
        {.postgres = postgres, .threads = 16, .rows = 100, .sold_each = basket_size},
        {{"holdfast transact", Language::cpp, "rows-transact"},
         {"sorted UPDATEs", Language::cpp, "sql-basket"}});
    add("S5-once", "one hot row with idempotency keys", {.postgres = postgres},
        {{"holdfast once", Language::cpp, "rows-once"},
         {"INSERT and UPDATE", Language::cpp, "sql-keyed"}});
    add("S6-wide", "10,000 rows of 100 columns",
        {.postgres = postgres, .threads = 1, .rows = 10'000, .spare_columns = 97},
        {with_update, with_tries});
  }
  return all;
}

const Workloads workloads{all_workloads()};

}  // namespace
}  // namespace holdfast::bench
