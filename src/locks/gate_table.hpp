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
  [[nodiscard]] bool empty() const { return size_ == 0; }

  [[nodiscard]] Gate* find(std::string_view pool, std::string_view key, std::size_t hash) {
    Gate* gate = empty() ? nullptr : bucket(hash).get();
    while (gate != nullptr && (gate->hash != hash || gate->key != key || gate->pool != pool)) {
      gate = gate->next.get();
    }
    return gate;
  }

  Gate& add(const Hold& first) {
    if (size_ >= buckets_.size()) rehash(std::max(2 * size_, fewest_buckets));
    Gate& gate = link(std::make_unique<Gate>(first));
    ++size_;
    return gate;
  }

  void erase(Gate& gate) {
    std::unique_ptr<Gate>* owner = &bucket(gate.hash);
    while (owner->get() != &gate) owner = &(*owner)->next;
    *owner = std::move(gate.next);
    if (--size_ * 8 < buckets_.size() && buckets_.size() > fewest_buckets)
      rehash(buckets_.size() / 2);
  }

  [[nodiscard]] std::vector<Gate*> all() const {
    std::vector<Gate*> gates;
    for (const std::unique_ptr<Gate>& first : buckets_) {
      for (Gate* gate = first.get(); gate != nullptr; gate = gate->next.get())
        gates.push_back(gate);
    }
    return gates;
  }

 private:
  static constexpr std::size_t fewest_buckets = 4;

  std::unique_ptr<Gate>& bucket(std::size_t hash) { return buckets_[hash & (buckets_.size() - 1)]; }

  Gate& link(std::unique_ptr<Gate> gate) {
    std::unique_ptr<Gate>& first = bucket(gate->hash);
    gate->next = std::move(first);
    first = std::move(gate);
    return *first;
  }

  // `count` is a power of two.
  void rehash(std::size_t count) {
    for (auto& gate : std::exchange(buckets_, std::vector<std::unique_ptr<Gate>>(count))) {
      while (gate) link(std::exchange(gate, std::move(gate->next)));
    }
  }

  std::size_t size_ = 0;
  std::vector<std::unique_ptr<Gate>> buckets_;
};

}  // namespace holdfast::locks
