// seller URL: 16 threads buy from row 1 of `stock` until it is empty. Prints how many they got.
#include <atomic>
#include <iostream>
#include <thread>

#include <holdfast/rows.hpp>

namespace hf = holdfast;

int main(int argc, char** argv) {
  if (argc != 2) return 64;
  const hf::Table stock = hf::Database{argv[1]}.table("stock");
  const auto take_one = [](hf::Row& row) {
    if (row.get<int>("quantity") == 0) throw hf::OutOfBounds{"sold out"};
    row.set("quantity", row.get<int>("quantity") - 1);
  };
  const std::chrono::minutes timeout{2};
  std::atomic<int> sold{0};
  const auto buy = [&](bool adjusts) {
    try {
      for (;; ++sold) {
        if (adjusts) stock.adjust(1, "quantity", -1, {.timeout = timeout});
        if (!adjusts) stock.update(1, take_one, {.timeout = timeout});
      }
    } catch (const hf::OutOfBounds&) {
      // Sold out. Any other error ends the process.
    }
  };
  std::cout << "ready\n" << std::flush;
  std::cin.get();
  std::vector<std::jthread> buyers(16);
  for (std::size_t i = 0; i < buyers.size(); ++i) buyers[i] = std::jthread{buy, i % 2 == 0};
  buyers.clear();
  std::cout << sold << '\n';
}
