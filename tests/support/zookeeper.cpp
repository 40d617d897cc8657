#include "support/zookeeper.hpp"

#include <array>
#include <filesystem>
#include <stdexcept>
#include <thread>

#include <fmt/core.h>
#include <sys/socket.h>

#include "support/net.hpp"

namespace holdfast::test {

using namespace std::chrono_literals;

std::vector<std::string> quick_java() {
  return {"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx1g"};
}

ZooKeeper::ZooKeeper(const ZooKeeperOptions& options) : options_{options} {
  for (int node = 0; node < size(); ++node) {
    nodes_.push_back({free_port(), free_port(), free_port()});
    for (int peer = 0; peer < node; ++peer) link(peer, node);
  }
  for (int node = 0; node < size(); ++node) {
    configure(node);
    restart(node);
  }
  leader();
}

std::string ZooKeeper::hosts() const {
  std::string text;
  for (const Node& node : nodes_) text += fmt::format(",127.0.0.1:{}", node.client_port);
  return text.substr(1);
}

std::string ZooKeeper::url(std::string_view base) const {
  return fmt::format("zk://{}{}", hosts(), base);
}

std::string ZooKeeper::data_folder(int node) const { return folder_ / std::to_string(node); }

// A node tells its peers on which port to call it back. Left as it is, that call would bypass the
// relays, and a leader that is cut off would win election after election.
void ZooKeeper::link(int a, int b) {
  const auto one_way = [this](int from, int to) -> PeerLink& {
    return links_.try_emplace({from, to}, at(to)).first->second;
  };
  for (const auto& [from, to] : {std::pair{a, b}, std::pair{b, a}}) {
    one_way(from, to).election.translate(fmt::format(":{}", at(from).election_port),
                                         fmt::format(":{}", one_way(to, from).election.port()),
                                         Relay::Way::requests);
  }
}

std::string ZooKeeper::peer_settings(int node) const {
  std::string settings;
  for (int peer = 0; peer < size(); ++peer) {
    std::array ports{at(peer).quorum_port, at(peer).election_port};
    if (peer != node) {
      const PeerLink& link = links_.at({node, peer});
      ports = {link.quorum.port(), link.election.port()};
    }
    settings += fmt::format("server.{}=127.0.0.1:{}:{}\n", peer + 1, ports[0], ports[1]);
  }
  return settings;
}

void ZooKeeper::configure(int node) {
  std::filesystem::create_directory(data_folder(node));
  std::string settings = fmt::format(
      "dataDir={}\nclientPortAddress=127.0.0.1\nclientPort={}\nmaxClientCnxns=0\n"
      "admin.enableServer=false\n4lw.commands.whitelist=*\n",
      data_folder(node), port(node));
  settings += options_.quick ? "tickTime=200\ninitLimit=25\nsyncLimit=25\nforceSync=no\n"
                               "maxSessionTimeout=40000\npreAllocSize=1024\n"
                             : "tickTime=2000\ninitLimit=10\nsyncLimit=5\n";
  if (size() > 1) {
    settings += peer_settings(node);
    folder_.write(fmt::format("{}/myid", node), std::to_string(node + 1));
  }
  folder_.write(fmt::format("{}.cfg", node), settings);
}

void ZooKeeper::kill(int node) { at(node).process.reset(); }

void ZooKeeper::restart(int node) {
  std::vector<std::string> command{"java"};
  if (options_.quick) {
    command = quick_java();
    command.insert(command.end(),
                   {"-Dzookeeper.jmx.log4j.disable=true", "-Dznode.container.checkIntervalMs=200",
                    "-Dznode.container.maxPerMinute=1000000",
                    // A node that misses an election would wait up to a minute to ask again.
                    "-Dzookeeper.fastleader.maxNotificationInterval=1000"});
  }
  const std::string stem = data_folder(node);
  command.insert(command.end(),
                 {"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp",
                  "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar",
                  "org.apache.zookeeper.server.quorum.QuorumPeerMain", stem + ".cfg"});
  at(node).process = std::make_unique<Process>(command, ProcessOptions{.log = stem + ".log"});
}

void ZooKeeper::isolate(int node) {
  at(node).isolated = true;
  for (auto& [ends, link] : links_) {
    if (ends.first != node && ends.second != node) continue;
    link.election.silence();
    link.quorum.silence();
  }
}

void ZooKeeper::heal() {
  for (Node& node : nodes_) node.isolated = false;
  for (auto& [ends, link] : links_) {
    link.quorum.heal();
    link.election.heal();
  }
}

int ZooKeeper::leader() const {
  const auto deadline = std::chrono::steady_clock::now() + 4 * patience;
  for (;; std::this_thread::sleep_for(50ms)) {
    int found = -1;
    int waiting_for = -1;
    for (int node = 0; node < size(); ++node) {
      if (!at(node).process || at(node).isolated) continue;
      // A node that is starting can leave a connection unanswered for good.
      const std::string status = ask(node, "srvr", 1s);
      if (status.find("Mode: ") == std::string::npos) {
        waiting_for = node;
      } else if (status.find("Mode: follower") == std::string::npos) {
        found = node;
      }
    }
    if (found >= 0 && waiting_for < 0) return found;
    if (std::chrono::steady_clock::now() > deadline ||
        (waiting_for >= 0 && !at(waiting_for).process->running())) {
      throw std::runtime_error{"ZooKeeper does not serve: " +
                               read_file(data_folder(std::max(waiting_for, 0)) + ".log")};
    }
  }
}

std::string ZooKeeper::ask(int node, std::string_view command, std::chrono::seconds limit) const {
  const core::Descriptor socket = connect_to(port(node));
  if (!socket || !send_all(socket, command)) return {};
  const timeval time{limit.count(), 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
  std::string reply;
  std::array<char, 4096> piece{};
  for (ssize_t count = 0; (count = recv(socket.get(), piece.data(), piece.size(), 0)) > 0;) {
    reply.append(piece.data(), static_cast<std::size_t>(count));
  }
  return reply;
}

}  // namespace holdfast::test
