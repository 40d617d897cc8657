// TCP on 127.0.0.1.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/process.hpp"

namespace holdfast::test {

/// A port that no other test program will be given while this one lives. It lies below the
/// ephemeral range, so no outgoing connection takes it while its server is down.
std::uint16_t free_port();

core::Descriptor listen_on(std::uint16_t port);
/// Blocks. Empty once the listener has been shut down.
core::Descriptor accept_from(const core::Descriptor& listener);
/// Empty if nothing listens there.
core::Descriptor connect_to(std::uint16_t port);
/// False if the peer has gone.
bool send_all(const core::Descriptor& socket, std::string_view data);

}  // namespace holdfast::test
