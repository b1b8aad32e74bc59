#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "config/settings.h"

namespace sluice::config {

/// One field of the Settings, which outlive it, as text.
struct Value {
    /// Completes "allowed: ...".
    std::string allowed;
    /// Returns false if the text is not allowed.
    std::function<bool(const std::string&)> read;
    /// Text that read() takes back.
    std::function<std::string()> show;
    bool is_path = false;
};

/// The kinds of value, each bound to a field.
namespace values {

Value yes_or_no(bool& field);
Value number(std::uint32_t& field, std::uint32_t least, std::uint32_t most);
Value number(std::uint8_t& field, std::uint32_t least, std::uint32_t most);
Value seconds(std::chrono::seconds& field, std::uint32_t least, std::uint32_t most);
Value number_or_auto(std::optional<unsigned>& field, std::uint32_t least, std::uint32_t most);
Value number_or_auto(std::optional<std::uint8_t>& field, std::uint32_t least, std::uint32_t most);
Value ack_timeout(std::optional<std::uint8_t>& exponent);
Value stripe_unit(std::uint32_t& bytes);
Value path(std::string& field);
Value layout(Layout& field);
Value names(std::vector<std::string>& field);
Value clients(ClientList& field);
Value listener(std::optional<Address>& field, std::uint16_t default_port);
Value rdma_listener(Rdma& rdma);
Value remote(Address& field, std::uint16_t default_port);
Value remote_or_off(std::optional<Address>& field, std::uint16_t default_port);

}  // namespace values
}  // namespace sluice::config
