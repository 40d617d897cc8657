#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "locks/hold.hpp"

namespace holdfast::locks {

/// Owns the gates of the keys in use. Unlike std::unordered_map it divides nothing, and gives its
/// memory back as it empties.
class GateTable {
 public:
  [[nodiscard]] Gate* find(std::string_view pool, std::string_view key, std::size_t hash) {
    Gate* gate = bucket(hash).get();
    while (gate != nullptr && (gate->hash != hash || gate->key != key || gate->pool != pool)) {
      gate = gate->next.get();
    }
    return gate;
  }

  Gate& add(const Hold& first, std::size_t hash) {
    if (size_ >= 2 * std::max<std::size_t>(buckets_.size(), 1)) rehash(2 * size_);
    Gate& gate = link(std::make_unique<Gate>(first, hash));
    ++size_;
    return gate;
  }

  void erase(Gate& gate) {
    std::unique_ptr<Gate>* owner = &bucket(gate.hash);
    while (owner->get() != &gate) owner = &(*owner)->next;
    *owner = std::move(gate.next);
    if (--size_ * 8 < buckets_.size()) rehash(size_ == 0 ? 0 : buckets_.size() / 4);
  }

  [[nodiscard]] std::vector<Gate*> all() const {
    std::vector<Gate*> gates;
    const auto collect = [&](const std::unique_ptr<Gate>& first) {
      for (Gate* gate = first.get(); gate != nullptr; gate = gate->next.get()) {
        gates.push_back(gate);
      }
    };
    collect(only_bucket_);
    std::ranges::for_each(buckets_, collect);
    return gates;
  }

 private:
  std::unique_ptr<Gate>& bucket(std::size_t hash) {
    return buckets_.empty() ? only_bucket_ : buckets_[hash & (buckets_.size() - 1)];
  }

  Gate& link(std::unique_ptr<Gate> gate) {
    std::unique_ptr<Gate>& first = bucket(gate->hash);
    gate->next = std::move(first);
    first = std::move(gate);
    return *first;
  }

  // `count` is zero or a power of two.
  void rehash(std::size_t count) {
    auto old = std::exchange(buckets_, std::vector<std::unique_ptr<Gate>>(count));
    const auto move_over = [&](std::unique_ptr<Gate> gate) {
      while (gate) link(std::exchange(gate, std::move(gate->next)));
    };
    move_over(std::move(only_bucket_));
    for (std::unique_ptr<Gate>& first : old) move_over(std::move(first));
  }

  // Most shards have a gate or two at a time, and then touch no memory but their own.
  std::unique_ptr<Gate> only_bucket_;
  std::size_t size_ = 0;
  std::vector<std::unique_ptr<Gate>> buckets_;
};

}  // namespace holdfast::locks
