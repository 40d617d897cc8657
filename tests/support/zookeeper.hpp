// Debian's ZooKeeper on loopback. Nodes are counted from 0. A node dies with the thread that
// started it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.hpp"
#include "support/process.hpp"
#include "support/relay.hpp"

namespace holdfast::test {

struct ZooKeeperOptions {
  int nodes = 1;
  /// False keeps ZooKeeper's and the JVM's own defaults, for benchmarks. True starts cheaply,
  /// skips fsync, grants sessions from 0.4 s to 40 s, and reaps empty containers at once.
  bool quick = true;
};

class ZooKeeper {
 public:
  /// Returns once every node serves. The links between nodes pass through relays.
  explicit ZooKeeper(const ZooKeeperOptions& options = {});

  [[nodiscard]] int size() const { return options_.nodes; }
  [[nodiscard]] std::uint16_t port(int node = 0) const { return at(node).client_port; }
  /// `127.0.0.1:PORT,...`
  [[nodiscard]] std::string hosts() const;
  [[nodiscard]] std::string url(std::string_view base = "/holdfast") const;
  [[nodiscard]] std::string data_folder(int node = 0) const;

  void kill(int node);
  /// Starts a killed node on its old data, and does not wait for it.
  void restart(int node);
  /// Sends a signal, such as SIGSTOP, to a running node.
  void signal(int node, int number) const { at(node).process->signal(number); }
  /// Silences the links between `node` and its peers. Its clients still reach it.
  void isolate(int node);
  void heal();

  /// Waits until every node that is running and not isolated serves, and gives their leader.
  int leader() const;
  /// The reply to a four-letter command, such as `mntr`. Empty if the node does not answer.
  [[nodiscard]] std::string ask(int node, std::string_view command,
                                std::chrono::seconds limit = patience) const;

 private:
  struct Node {
    std::uint16_t client_port;
    std::uint16_t quorum_port;
    std::uint16_t election_port;
    bool isolated = false;
    std::unique_ptr<Process> process{};
  };
  struct PeerLink {
    // A new leader opens its quorum port only after its followers know of it.
    explicit PeerLink(const Node& to)
        : quorum{to.quorum_port, std::chrono::seconds{3}}, election{to.election_port} {}

    Relay quorum;
    Relay election;
  };

  [[nodiscard]] const Node& at(int node) const { return nodes_.at(static_cast<std::size_t>(node)); }
  [[nodiscard]] Node& at(int node) { return nodes_.at(static_cast<std::size_t>(node)); }
  void link(int a, int b);
  [[nodiscard]] std::string peer_settings(int node) const;
  void configure(int node);

  ZooKeeperOptions options_;
  TempDir folder_;
  std::map<std::pair<int, int>, PeerLink> links_;  // by the node that calls, and the one called
  std::vector<Node> nodes_;
};

/// `java` with flags that favour a short life over peak speed.
std::vector<std::string> quick_java();

}  // namespace holdfast::test
