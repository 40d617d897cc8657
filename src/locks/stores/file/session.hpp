// One client's dealings with a folder, each under one lock of one queue file. All but list() are
// for a single thread, which has SIGPIPE blocked.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "locks/stores/file/fence_counter.hpp"
#include "locks/stores/file/queue_file.hpp"

namespace holdfast::locks::file {

using Line = std::shared_ptr<const core::Descriptor>;

/// How a request stands.
struct Standing {
  Answer answer;                             // granted, queued, refused or mismatched
  std::vector<Line> watched{};               // if queued: look again when one of these hangs up,
  core::TimePoint look_again = core::never;  // and at this time
};

class Session {
 public:
  /// Also clears away what dead clients left.
  Session(const std::string& path, const StoreContext& context);

  [[nodiscard]] const Folder& folder() const { return folder_; }
  [[nodiscard]] const Presence& presence() const { return presence_; }
  /// False once someone has moved or deleted its files, after which its records count for nothing.
  [[nodiscard]] bool intact() const {
    return folder_.in_place() && presence_.intact() && counter_.intact();
  }

  /// Joins the queue unless it is in it, and takes the lock if its turn has come.
  Standing try_turn(QueueFile& queue, Ticket ticket, const Claim& claim);
  /// Erases the holders and calls them. Gives their records.
  std::vector<Record> evict_holders(QueueFile& queue) const;

 private:
  void clear_dead_records();
  [[nodiscard]] Record new_record(Ticket ticket, const Claim& claim) const;
  Standing stand(QueueFile& queue, std::size_t position, const Claim& claim);
  bool evict_one_ahead(QueueFile& queue, std::size_t position);
  void evict(QueueFile& queue, std::size_t position) const;
  Answer grant(QueueFile& queue, std::size_t position, const Terms& terms);
  Line line(ClientId client);

  const StoreContext& context_;
  Folder folder_;
  FenceCounter counter_;
  Presence presence_;
  std::map<ClientId, std::weak_ptr<const core::Descriptor>> lines_;
};

/// The living holders and waiters, but for those of the client `own`.
std::vector<LockInfo> list(const Folder& folder, const Filter& filter, ClientId own);

/// Why a queue file has stayed locked.
std::string stuck_reason(std::string_view name);

}  // namespace holdfast::locks::file
