// Commands and replies of the Redis protocol (RESP2). No I/O.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <hiredis.h>

#include "locks/stores/redis/settings.hpp"

namespace holdfast::locks::redis {

/// A view of a reply. A part that is missing or has another type reads as empty or 0.
class Reply {
 public:
  explicit Reply(const redisReply* raw = nullptr) : raw_{raw} {}

  [[nodiscard]] bool is_error() const;
  [[nodiscard]] bool is_integer() const;
  [[nodiscard]] std::int64_t integer() const;
  [[nodiscard]] std::string_view text() const;
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] Reply operator[](std::size_t index) const;

 private:
  const redisReply* raw_;
};

using Replies = std::span<const Reply>;

/// Turns bytes into replies, which stay valid until clear().
class Parser {
 public:
  enum class Step { reply, incomplete, garbage };

  Parser();

  void feed(std::string_view bytes);
  /// Adds at most one reply to replies().
  Step next();
  [[nodiscard]] Replies replies() const { return replies_; }
  void clear();

 private:
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
  std::vector<std::unique_ptr<void, void (*)(void*)>> owned_;
  std::vector<Reply> replies_;
};

/// Appends one word of a command to `bytes`.
void append_word(std::string& bytes, std::string_view word);

/// Commands that travel together.
struct Commands {
  void add(std::initializer_list<std::string_view> words);
  /// Starts a command, whose words the caller appends.
  void begin(std::size_t words);
  /// Adds AUTH, or PING where there is no login, so that the first reply is always this one's.
  void add_login(const Login& login);

  std::string bytes;
  std::size_t count = 0;
};

}  // namespace holdfast::locks::redis
