// The command and the shop example, as an operator would use them on each store.
#include <deque>

#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "support/redis.hpp"
#include "support/relay.hpp"
#include "support/sql_servers.hpp"
#include "support/zookeeper.hpp"

namespace holdfast::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

struct Store {
  std::string name;
  std::uint16_t (*port)();
  std::string scheme;
  std::string path;

  [[nodiscard]] std::string url_at(std::uint16_t at) const {
    return scheme + "://127.0.0.1:" + std::to_string(at) + path;
  }
};

void PrintTo(const Store& store, std::ostream* out) { *out << store.name; }

template <class Server>
std::uint16_t port_of() {
  static const Server server;
  return server.port();
}

const Store files{"files", nullptr, "", ""};
const Store redis{"redis", port_of<RedisServer>, "redis", ""};
const Store zookeeper{"zookeeper", port_of<ZooKeeper>, "zk", "/holdfast"};

class Operations : public CommandTest, public testing::WithParamInterface<Store> {
 protected:
  Operations() { settings.environment.push_back("HOLDFAST_STORE=" + url); }

  Process start(const Words& words) const { return Process{holdfast(words), settings}; }

  nlohmann::json listed(const std::string& key) const {
    return nlohmann::json::parse(command({"ls", "--json", key}).out);
  }

  const std::string url = GetParam().port == nullptr ? "file://" + home / "locks"
                                                     : GetParam().url_at(GetParam().port());
};

TEST_P(Operations, ThreeHostsStartOneQuickJobAndItRunsOnce) {
  std::deque<Process> hosts;
  for (int i = 0; i < 3; ++i) {
    hosts.emplace_back(holdfast({"run", "--at-least", "5m", "cron", "-c", "echo ran >>~/log"}),
                       settings);
  }
  ASSERT_TRUE(eventually([&] {
    return std::ranges::count_if(hosts, &Process::running) == 1 && !read_file(home / "log").empty();
  }));
  int busy = 0;
  for (Process& host : hosts) {
    if (host.running()) host.signal(SIGTERM);
    busy += host.finish().status == 75 ? 1 : 0;
  }
  EXPECT_EQ(busy, 2);
  EXPECT_EQ(read_file(home / "log"), "ran\n");
}

TEST_P(Operations, LsShowsAHolderAndItsWaiterAndBreakLetsTheWaiterIn) {
  Process holder = start({"run", "job", "-c", "echo $HOLDFAST_FENCE; exec sleep 100"});
  const std::string fence = holder.read_line();
  Process waiter = start({"run", "job", "--", "echo", "in"});
  ASSERT_TRUE(eventually([&] { return listed("job").size() == 2; }));
  const nlohmann::json all = listed("job");
  EXPECT_EQ(std::tie(all[0]["state"], all[0]["pid"], all[0]["fence"]),
            std::tuple("held", holder.pid(), fence));
  EXPECT_EQ(std::tie(all[1]["state"], all[1]["pid"], all[1]["label"]),
            std::tuple("waiting", waiter.pid(), "echo"));

  EXPECT_THAT(command({"break", "job"}), exits(0, "held by sh"));
  EXPECT_THAT(holder.finish(), exits(70, "was lost"));
  EXPECT_EQ(waiter.finish().out, "in\n");
}

TEST_P(Operations, NoDescendantOfAKilledHoldfastMeetsARival) {
  Process job = start({"run", "--lease", "3s", "killed", "-c", stubborn});
  const std::string pid = job.read_line();
  job.signal(SIGKILL);
  EXPECT_THAT(command({"run", "killed", "-c", fails_if_alive(pid)}), exits(0));
}

TEST_P(Operations, TheShopVerifiesItsTotals) {
  const auto shop = [&](const std::string& db) {
    EXPECT_THAT(must_run({SHOP, "--store", url, "--db", db}),
                HasSubstr("sold 500, refused 400, left 0\nverified"));
  };
  if (GetParam().name == files.name) shop("sqlite:" + home / "shop.db");
  if (GetParam().name == redis.name) shop(MariaDbServer{}.url());
  if (GetParam().name == zookeeper.name) shop(PostgresServer{}.url());
}

class ServerOperations : public Operations {};

TEST_P(ServerOperations, NoDescendantOfACutOffOrStoppedHoldfastMeetsARival) {
  for (const bool stopped : {false, true}) {
    Relay link{GetParam().port()};
    Process job = start(
        {"run", "--store", GetParam().url_at(link.port()), "--lease", "3s", "cut", "-c", stubborn});
    const std::string pid = job.read_line();
    stopped ? static_cast<void>(kill(-job.pid(), SIGSTOP)) : link.silence();
    EXPECT_THAT(command({"run", "cut", "-c", fails_if_alive(pid)}), exits(0));
    EXPECT_THAT(job.finish(), exits(70, "not renewed"));
  }
}

TEST_P(ServerOperations, WithoutItsServerRunGives69OrRunsDegradedWithNoFence) {
  const std::string nowhere = GetParam().url_at(free_port());
  Process strict = start({"run", "--store", nowhere, "k", "--", "echo", "ran"});
  const Finished degraded =
      command({"run", "outer", "--", HOLDFAST_COMMAND, "run", "--store", nowhere, "--best-effort",
               "k", "-c", "echo ${HOLDFAST_FENCE-unset}"});
  EXPECT_THAT(degraded, exits(0, "running without the lock"));
  EXPECT_EQ(degraded.out, "unset\n");
  const Finished refused = strict.finish();
  EXPECT_THAT(refused, exits(69, "127.0.0.1"));
  EXPECT_EQ(refused.out, "");
}

INSTANTIATE_TEST_SUITE_P(On, Operations, testing::Values(files, redis, zookeeper),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(On, ServerOperations, testing::Values(redis, zookeeper),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace holdfast::test
