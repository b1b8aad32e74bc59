#pragma once

#include "nfs4/proto/attributes.h"

/// pNFS operations, whose bodies are opaque here (RFC 8881 18.40 to 18.44; RFC 7862 15.6, 15.7).
namespace sluice::nfs4 {

enum class LayoutType : std::uint32_t { files = 1, flexfiles = 4 };
enum class IoMode : std::uint32_t { read = 1, read_write = 2, any = 3 };
using DeviceId = std::array<std::byte, 16>;

struct Layout {
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    IoMode mode{};
    LayoutType type{};
    Bytes body;
    static void fields(auto& io, auto& self) { io(self.offset, self.length, self.mode, self.type, self.body); }
};

struct LayoutGetResult {
    bool return_on_close = false;
    Stateid stateid;
    xdr::List<Layout, 1> layouts;
    static void fields(auto& io, auto& self) { io(self.return_on_close, self.stateid, self.layouts); }
};

struct LayoutGet {
    static constexpr auto op = Op::layoutget;
    using Response = LayoutGetResult;
    bool signal_when_available = false;
    LayoutType type{};
    IoMode mode{};
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    std::uint64_t min_length = 0;
    Stateid stateid;
    std::uint32_t max_bytes = 0;
    static void fields(auto& io, auto& self) {
        io(self.signal_when_available, self.type, self.mode, self.offset, self.length, self.min_length, self.stateid,
           self.max_bytes);
    }
};

struct LayoutCommit {
    static constexpr auto op = Op::layoutcommit;
    using Response = std::optional<std::uint64_t>;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    bool reclaim = false;
    Stateid stateid;
    std::optional<std::uint64_t> last_byte_written;
    std::optional<Time> modified;
    LayoutType type{};
    Bytes body;
    static void fields(auto& io, auto& self) {
        io(self.offset, self.length, self.reclaim, self.stateid, self.last_byte_written, self.modified, self.type,
           self.body);
    }
};

struct LayoutReturn {
    static constexpr auto op = Op::layoutreturn;
    using Response = std::optional<Stateid>;
    enum class Scope : std::uint32_t { file = 1, file_system, all };

    bool reclaim = false;
    LayoutType type{};
    IoMode mode{};
    Scope scope = Scope::file;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    Stateid stateid;
    Bytes body;

    static void fields(auto& io, auto& self) {
        io(self.reclaim, self.type, self.mode, self.scope);
        if (self.scope == Scope::file) io(self.offset, self.length, self.stateid, self.body);
    }
};

struct GetDeviceInfoResult {
    LayoutType type{};
    Bytes body;
    Bitmap notifications;
    static void fields(auto& io, auto& self) { io(self.type, self.body, self.notifications); }
};

struct GetDeviceInfo {
    static constexpr auto op = Op::getdeviceinfo;
    using Response = GetDeviceInfoResult;
    enum class Notification { change = 1, removal = 2 };

    DeviceId device{};
    LayoutType type{};
    std::uint32_t max_bytes = 0;
    Bitmap notifications;
    static void fields(auto& io, auto& self) { io(self.device, self.type, self.max_bytes, self.notifications); }
};

struct DeviceError {
    DeviceId device{};
    Status status{};
    Op op{};
    static void fields(auto& io, auto& self) { io(self.device, self.status, self.op); }
};

struct LayoutError {
    static constexpr auto op = Op::layouterror;
    using Response = Nothing;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    Stateid stateid;
    std::vector<DeviceError> errors;
    static void fields(auto& io, auto& self) { io(self.offset, self.length, self.stateid, self.errors); }
};

struct LayoutStats {
    static constexpr auto op = Op::layoutstats;
    using Response = Nothing;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    Stateid stateid;
    std::uint64_t reads = 0;
    std::uint64_t bytes_read = 0;
    std::uint64_t writes = 0;
    std::uint64_t bytes_written = 0;
    DeviceId device{};
    LayoutType type{};
    Bytes body;
    static void fields(auto& io, auto& self) {
        io(self.offset, self.length, self.stateid, self.reads, self.bytes_read, self.writes, self.bytes_written,
           self.device, self.type, self.body);
    }
};

}  // namespace sluice::nfs4
