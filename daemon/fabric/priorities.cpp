#include "daemon/fabric/priorities.h"

#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <vector>

#include "base/unique_fd.h"

namespace sluice::daemon::fabric {
namespace {

constexpr std::size_t max_reply_bytes = 32 * kibibyte;

template <class T>
T copy_from(Bytes bytes) {
    T value{};
    std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
    return value;
}

/// The contents of each netlink attribute of one type.
std::vector<Bytes> attributes(Bytes rest, unsigned type) {
    std::vector<Bytes> found;
    while (rest.size() >= sizeof(nlattr)) {
        const auto header = copy_from<nlattr>(rest);
        if (header.nla_len < sizeof header || header.nla_len > rest.size()) break;
        if ((header.nla_type & NLA_TYPE_MASK) == type)
            found.push_back(rest.first(header.nla_len).subspan(sizeof header));
        rest = rest.subspan(std::min<std::size_t>(NLA_ALIGN(header.nla_len), rest.size()));
    }
    return found;
}

}  // namespace

std::optional<Priorities> Priorities::query(const std::string& interface) {
    struct Request {
        nlmsghdr header{sizeof(Request), RTM_GETDCB, NLM_F_REQUEST};
        dcbmsg command{AF_UNSPEC, DCB_CMD_IEEE_GET};
        nlattr attribute{sizeof(nlattr) + IFNAMSIZ, DCB_ATTR_IFNAME};
        std::array<char, IFNAMSIZ> name{};
    } request;
    interface.copy(request.name.data(), IFNAMSIZ - 1);
    const UniqueFd kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
    if (!kernel || send(kernel.get(), &request, sizeof request, 0) < 0) return std::nullopt;
    std::vector<std::byte> reply(max_reply_bytes);
    const ssize_t size = recv(kernel.get(), reply.data(), reply.size(), MSG_DONTWAIT);
    return size < 0 ? std::nullopt : parse(Bytes(reply).first(static_cast<std::size_t>(size)));
}

std::optional<Priorities> Priorities::parse(Bytes reply) {
    constexpr std::size_t header_bytes = sizeof(nlmsghdr) + sizeof(dcbmsg);
    if (reply.size() < header_bytes || copy_from<nlmsghdr>(reply).nlmsg_type != RTM_GETDCB) return std::nullopt;
    const auto ieee = attributes(reply.subspan(header_bytes), DCB_ATTR_IEEE);
    const auto pfc = ieee.empty() ? ieee : attributes(ieee.front(), DCB_ATTR_IEEE_PFC);
    if (pfc.empty()) return std::nullopt;

    Priorities priorities{.with_pfc = copy_from<ieee_pfc>(pfc.front()).pfc_en};
    for (const Bytes table : attributes(ieee.front(), DCB_ATTR_IEEE_APP_TABLE)) {
        for (const Bytes entry : attributes(table, DCB_ATTR_IEEE_APP)) {
            const auto rule = copy_from<dcb_app>(entry);
            if (rule.selector == IEEE_8021QAZ_APP_SEL_DSCP) priorities.by_dscp[rule.protocol] = rule.priority % 8;
        }
    }
    return priorities;
}

std::optional<unsigned> Priorities::priority_of(unsigned dscp) const {
    if (by_dscp.empty()) return std::nullopt;
    const auto mapped = by_dscp.find(dscp);
    // mlx5 gives a DSCP that has no rule the priority of its top three bits.
    return mapped != by_dscp.end() ? mapped->second : dscp / 8;
}

}  // namespace sluice::daemon::fabric
