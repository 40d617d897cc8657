#include <holdfast/locks/key.hpp>

namespace holdfast {

std::string base64url(std::string_view bytes) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
  std::string text;
  unsigned buffer = 0;
  int bits = 0;
  for (const char byte : bytes) {
    buffer = buffer << 8 | static_cast<unsigned char>(byte);
    for (bits += 8; bits >= 6; bits -= 6) text += digits[buffer >> (bits - 6) & 63];
  }
  if (bits > 0) text += digits[buffer << (6 - bits) & 63];
  return text;
}

}  // namespace holdfast
