#include "daemon/fabric/port.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <filesystem>
#include <fstream>

namespace sluice::daemon::fabric {
namespace {

using Path = std::filesystem::path;

// Devices come and go, and unused GID entries fail when read, so nothing here is an error.
std::vector<Path> entries_of(const Path& folder) {
    std::vector<Path> entries;
    std::error_code gone;
    for (std::filesystem::directory_iterator entry(folder, gone), end; !gone && entry != end; entry.increment(gone)) {
        entries.push_back(entry->path());
    }
    std::ranges::sort(entries);
    return entries;
}

std::string read_line(const Path& file) {
    std::string line;
    std::getline(std::ifstream(file), line);
    return line;
}

std::optional<std::uint64_t> read_number(const Path& file) {
    const std::string line = read_line(file);
    std::uint64_t value = 0;
    if (std::from_chars(line.data(), line.data() + line.size(), value).ec != std::errc{}) return std::nullopt;
    return value;
}

int roce_version(const std::string& gid_type) {
    return gid_type.ends_with("RoCE v2") ? 2 : gid_type.ends_with("RoCE v1") ? 1 : 0;
}

Port read_port(const Path& sysfs, const Path& device, const Path& folder) {
    const std::string state = read_line(folder / "state");  // such as "4: ACTIVE"
    Port port{.device = device.filename(),
              .number = folder.filename(),
              .state = state.substr(state.find(' ') + 1),
              .link_layer = read_line(folder / "link_layer"),
              .rate = read_line(folder / "rate"),
              .interface = read_line(folder / "gid_attrs/ndevs/0")};
    for (const Path& counter : entries_of(folder / "hw_counters")) {
        if (const auto value = read_number(counter)) port.counters[counter.filename()] = *value;
    }
    if (port.interface.empty()) return port;
    port.interface_mtu = static_cast<unsigned>(read_number(sysfs / "class/net" / port.interface / "mtu").value_or(0));
    for (const Path& type : entries_of(folder / "gid_attrs/types")) {
        if (const int version = roce_version(read_line(type))) port.roce_versions.insert(version);
    }
    const Path rdma_cm = sysfs / "kernel/config/rdma_cm" / port.device / "ports" / port.number;
    port.chosen_roce_version = roce_version(read_line(rdma_cm / "default_roce_mode"));
    return port;
}

}  // namespace

unsigned Port::roce_mtu() const {
    // What the kernel sets aside for the IP, UDP and transport headers and the CRC.
    constexpr unsigned header_bytes = 96;
    constexpr unsigned smallest = 256;
    constexpr unsigned largest = 4096;
    return interface_mtu < smallest + header_bytes ? 0
                                                   : std::min(std::bit_floor(interface_mtu - header_bytes), largest);
}

std::vector<Port> read_ports(const std::string& sysfs) {
    std::vector<Port> ports;
    for (const Path& device : entries_of(Path(sysfs) / "class/infiniband")) {
        for (const Path& folder : entries_of(device / "ports")) ports.push_back(read_port(sysfs, device, folder));
    }
    return ports;
}

}  // namespace sluice::daemon::fabric
