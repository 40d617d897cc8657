// Uses all three parts, and an Asio of its own. Its argument is a Redis URL.
#include <iostream>

#include <asio/io_context.hpp>
#include <asio/post.hpp>

#include <holdfast/http.hpp>
#include <holdfast/locks.hpp>
#include <holdfast/rows.hpp>

namespace hf = holdfast;

int main(int /*count*/, char** words) {
  const hf::Database db{"sqlite::memory:"};
  db.execute("CREATE TABLE stock (id INTEGER PRIMARY KEY, quantity INTEGER, version INTEGER)");
  db.execute("INSERT INTO stock VALUES (1, 10, 0)");
  const hf::Table stock = db.table("stock");
  const hf::Locks locks{"memory:"};
  hf::Executor{}.fan_out(std::vector{1, 2, 3}, [&](int count) {
    locks.run("stock", [&] { stock.adjust(1, "quantity", -count); });
  });

  asio::io_context loop;
  asio::post(loop, [&] {
    std::cout << stock.read(1).get<int>("quantity") << " left\n";
    try {
      hf::Locks{words[1]}.run("key", [] { std::cout << "held\n"; });
    } catch (const hf::Error& error) {
      std::cout << error.what() << '\n';
    }
  });
  loop.run();
}
