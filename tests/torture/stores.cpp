#include "torture/stores.hpp"

#include <algorithm>
#include <csignal>
#include <filesystem>

#include <fmt/core.h>

#include "support/redis.hpp"
#include "support/zookeeper.hpp"

namespace holdfast::torture {
namespace {

using namespace std::chrono_literals;
using test::RedisServer;
using Links = std::deque<test::Relay>;

std::string add_link(Links& links, std::uint16_t port) {
  return fmt::format("127.0.0.1:{}", links.emplace_back(port).port());
}

template <class AddLink>
std::string three_hosts(AddLink add) {
  const std::array hosts{add(0U), add(1U), add(2U)};
  return fmt::format("{},{},{}", hosts[0], hosts[1], hosts[2]);
}

// Sentinels and cluster nodes send their clients on to other servers, after `lead`.
void keep_on_links(Links& links, const std::deque<RedisServer>& servers, char lead) {
  for (test::Relay& link : links) {
    for (std::size_t i = 0; i < servers.size(); ++i) {
      link.translate(fmt::format("{}{}\r\n", lead, servers[i].port()),
                     fmt::format("{}{}\r\n", lead, links[i].port()));
    }
  }
}

// Fence counters stay, and so does for two minutes the mark that stops a late request.
std::string keys_left(const RedisServer& server) {
  return server.call({"EVAL",
                      "local left = {} for _, key in ipairs(redis.call('KEYS', '*')) do "
                      "if not key:find('}fence$') and not (key:find('}gone:') and "
                      "redis.call('PTTL', key) ~= -1) then left[#left + 1] = key end end "
                      "return table.concat(left, ' ')",
                      "0"});
}

void pause(const RedisServer& server, Dice& dice) {
  server.signal(SIGSTOP);
  dice.sleep(500ms, 5s);
  server.signal(SIGCONT);
}

template <class Condition>
void await(const char* what, Condition condition) {
  const auto paced = [&] {
    std::this_thread::sleep_for(200ms);
    return condition();
  };
  if (!test::eventually(paced, 4 * test::patience)) throw std::runtime_error{what};
}

class Files : public Store {
 public:
  std::string connect(Links& /*links*/) override { return "file://" + folder_.path(); }

  std::string leftovers() override {
    std::string names;
    for (const auto& entry : std::filesystem::recursive_directory_iterator{folder_.path()}) {
      if (entry.path().extension() == ".queue") names += entry.path().string() + ' ';
    }
    return names;
  }

 private:
  test::TempDir folder_;
};

class Redis : public Store {
 public:
  std::string connect(Links& links) override {
    return "redis://" + add_link(links, server_.port());
  }

  std::vector<Fault> faults() override {
    return {{"restart Redis empty", [this](Dice&) { server_.restart(); }, Kind::wipe},
            {"pause Redis", [this](Dice& dice) { pause(server_, dice); }},
            {"flush scripts", [this](Dice&) { server_.call({"SCRIPT", "FLUSH"}); }}};
  }

  std::string leftovers() override { return keys_left(server_); }

 private:
  RedisServer server_;
};

class Sentinel : public Store {
 public:
  std::string connect(Links& links) override {
    for (const RedisServer& server : group_.servers()) add_link(links, server.port());
    const std::string hosts =
        three_hosts([&](std::size_t i) { return add_link(links, group_.sentinel(i).port()); });
    keep_on_links(links, group_.servers(), '\n');
    return "redis+sentinel://" + hosts + "/main";
  }

  std::vector<Fault> faults() override {
    const auto kill_primary = [this](Dice&) {
      RedisServer& old = group_.primary();
      old.kill();
      await("the Sentinels promote no replica", [&] { return &group_.primary() != &old; });
      old.restart();
    };
    return {
        {"restart the primary empty", [this](Dice&) { group_.primary().restart(); }, Kind::wipe},
        {"fail over from a live primary", [this](Dice&) { group_.fail_over(); }},
        {"kill the primary", kill_primary},
        {"pause the primary", [this](Dice& dice) { pause(group_.primary(), dice); }},
        {"pause a replica", [this](Dice& dice) { pause(group_.replica(), dice); }},
        {"restart a replica", [this](Dice&) { group_.replica().restart(); }}};
  }

  // The Sentinels do the repair themselves: a REPLICAOF from here could undo a failover.
  void recover() override {
    await("the Sentinels do not bring both replicas back", [&] {
      const std::string state = group_.primary().call({"INFO", "replication"});
      return state.find("role:master") != std::string::npos &&
             state.find("slave1:") != std::string::npos &&
             state.find("state=online") != state.rfind("state=online");
    });
  }

  std::string leftovers() override { return keys_left(group_.primary()); }

 private:
  test::RedisSentinels group_{2, 2s};
};

class Cluster : public Store {
 public:
  std::string connect(Links& links) override {
    const std::string hosts =
        three_hosts([&](std::size_t i) { return add_link(links, cluster_.nodes()[i].port()); });
    keep_on_links(links, cluster_.nodes(), ':');
    return "redis+cluster://" + hosts;
  }

  std::vector<Fault> faults() override {
    const auto move_slowly = [this](Dice& dice) {
      const int slot = busy_slot(dice);
      cluster_.begin_move(slot);
      for (int i = 0; i < 3; ++i) {
        dice.sleep(0s, 500ms);
        cluster_.move_keys(slot, 1);
      }
      cluster_.finish_move(slot);
    };
    return {{"move a slot", [this](Dice& dice) { cluster_.move_slot(busy_slot(dice)); }},
            {"move a slot key by key", move_slowly},
            {"restart a node empty",
             [this](Dice& dice) { cluster_.owner(busy_slot(dice)).restart(); }, Kind::wipe},
            {"pause a node", [this](Dice& dice) { pause(cluster_.owner(busy_slot(dice)), dice); }}};
  }

  void recover() override {
    await("the cluster stays down", [&] {
      return std::ranges::all_of(cluster_.nodes(), [](const RedisServer& node) {
        return node.call({"CLUSTER", "INFO"}).starts_with("cluster_state:ok");
      });
    });
  }

  std::string leftovers() override {
    std::string keys;
    for (const RedisServer& node : cluster_.nodes()) keys += keys_left(node);
    return keys;
  }

 private:
  int busy_slot(Dice& dice) const {
    return cluster_.slot_of(
        fmt::format("holdfast:{}:{}", pool_name, dice.below(semaphore_key + 1)));
  }

  test::RedisCluster cluster_;
};

class Ensemble : public Store {
 public:
  std::string connect(Links& links) override {
    return "zk://" + three_hosts([&](std::size_t i) {
             return add_link(links, servers_.port(static_cast<int>(i)));
           }) +
           "/holdfast";
  }

  std::vector<Fault> faults() override {
    std::vector<Fault> all;
    for (const int offset : {0, 1}) {
      const std::string whom = offset == 0 ? " the leader" : " a follower";
      const auto add = [&](const std::string& verb, auto start, auto end) {
        all.push_back({verb + whom, [=, this](Dice& dice) {
                         const int node = (servers_.leader() + offset) % servers_.size();
                         start(node);
                         dice.sleep(1s, 7s);
                         end(node);
                       }});
      };
      add(
          "kill", [this](int node) { servers_.kill(node); },
          [this](int node) { servers_.restart(node); });
      add(
          "isolate", [this](int node) { servers_.isolate(node); },
          [this](int) { servers_.heal(); });
      add(
          "pause", [this](int node) { servers_.signal(node, SIGSTOP); },
          [this](int node) { servers_.signal(node, SIGCONT); });
    }
    return all;
  }

  void recover() override { servers_.leader(); }

  // The base path and the pool's folder may stay.
  std::string leftovers() override {
    const int ephemeral = count("zk_ephemerals_count");
    const int nodes = count("zk_znode_count") - nodes_at_start_;
    if (ephemeral == 0 && nodes <= 2) return {};
    return fmt::format("{} nodes, {} of them ephemeral", nodes, ephemeral);
  }

 private:
  [[nodiscard]] int count(std::string_view name) const {
    const std::string figures = servers_.ask(servers_.leader(), "mntr");
    return std::stoi(figures.substr(figures.find(name) + name.size()));
  }

  test::ZooKeeper servers_{{.nodes = 3}};
  int nodes_at_start_ = count("zk_znode_count");
};

}  // namespace

std::unique_ptr<Store> start_store(std::string_view name) {
  if (name == "redis") return std::make_unique<Redis>();
  if (name == "sentinel") return std::make_unique<Sentinel>();
  if (name == "cluster") return std::make_unique<Cluster>();
  if (name == "zookeeper") return std::make_unique<Ensemble>();
  return std::make_unique<Files>();
}

}  // namespace holdfast::torture
