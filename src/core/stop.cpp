#include <holdfast/stop.hpp>

namespace holdfast {
namespace {

class Join {
 public:
  Join(StopToken a, StopToken b, const std::stop_source& joined)
      : a_{std::move(a)},
        b_{std::move(b)},
        on_a_{a_.token(), Forward{joined}},
        on_b_{b_.token(), Forward{joined}} {}

 private:
  struct Forward {
    std::stop_source joined;
    // Works on a copy, because a callback of the joined token may destroy this Join.
    void operator()() const { std::stop_source{joined}.request_stop(); }
  };

  StopToken a_;
  StopToken b_;
  std::stop_callback<Forward> on_a_;
  std::stop_callback<Forward> on_b_;
};

}  // namespace

StopToken any_stop(StopToken a, StopToken b) {
  if (!a.stop_possible()) return b;
  if (!b.stop_possible()) return a;
  const std::stop_source source;
  StopToken joined{source.get_token()};
  joined.join_ = std::make_shared<Join>(std::move(a), std::move(b), source);
  return joined;
}

}  // namespace holdfast
