#pragma once

#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace holdfast::sql {

/// A connection's prepared statements by their text. The least recently used makes room.
template <class Statement>
class StatementCache {
 public:
  // MySQL allows 16,382 in all, and has 151 connections unless told otherwise.
  static constexpr std::size_t capacity = 100;

  Statement* find(std::string_view sql) {
    const auto found = index_.find(sql);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->second;
  }

  /// Call before add(). Gives the statement that had to go.
  std::optional<Statement> make_room() {
    if (entries_.size() < capacity) return std::nullopt;
    std::optional<Statement> oldest{std::move(entries_.back().second)};
    index_.erase(entries_.back().first);
    entries_.pop_back();
    return oldest;
  }

  Statement& add(std::string_view sql, Statement statement) {
    auto& entry = entries_.emplace_front(sql, std::move(statement));
    index_.emplace(entry.first, entries_.begin());
    return entry.second;
  }

 private:
  using Entries = std::list<std::pair<std::string, Statement>>;

  Entries entries_;
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace holdfast::sql
