#pragma once

#include "tests/pnfs/cluster.h"
#include "tests/support/nfs_client.h"

namespace sluice::test {

struct HeldLayout {
    /// A stripe position, or a mirror.
    struct Target {
        nfs4::DeviceId device{};
        Address address;
        Handle handle;
    };

    nfs4::LayoutType type{};
    nfs4::Stateid stateid;
    std::uint32_t unit_bytes = 0;
    std::vector<Target> targets;

    [[nodiscard]] const Target& at(const Daemon& data_server) const;
};

struct Data {
    std::string bytes;
    bool eof = false;
    friend bool operator==(const Data&, const Data&) = default;
};

/// A pNFS client that does just what it is told: it never commits a layout or falls back by itself.
class LayoutClient {
public:
    using Status = nfs4::Status;
    template <class T = void>
    using Result = nfs4::NfsResult<T>;

    explicit LayoutClient(const Daemon& server, std::string owner = "client");
    LayoutClient(const LayoutClient&) = delete;

    /// After the server's restart. It reclaims nothing.
    void reconnect();

    // At the metadata server. Files are in the export "data".
    /// Creates the file if need be.
    Opened open(std::string_view name);
    void close(const Opened& file);
    Result<HeldLayout> get_layout(const Opened& file, nfs4::IoMode mode = nfs4::IoMode::read_write);
    HeldLayout decode(const nfs4::LayoutGetResult& granted);
    /// Asks again for as long as it is told to try later.
    HeldLayout layout(const Opened& file, nfs4::IoMode mode = nfs4::IoMode::read_write);
    void give_back(const Opened& file, const HeldLayout& layout, const std::vector<nfs4::DeviceError>& errors = {});
    Result<nfs4::WriteResult> write(const Opened& file, std::uint64_t offset, std::string_view data,
                                    nfs4::Stability stability = nfs4::Stability::file_sync);
    Result<Data> read(const Opened& file, std::uint64_t offset = 0, std::uint32_t count = nfs4::max_io_bytes);
    Status resize(const Opened& file, std::uint64_t size);
    void remove(std::string_view name);
    std::uint64_t size(const Opened& file) { return attribute<std::uint64_t>(file, nfs4::Attribute::size); }
    std::uint64_t change(const Opened& file) { return attribute<std::uint64_t>(file, nfs4::Attribute::change); }

    template <class T>
    T attribute(const Opened& file, nfs4::Attribute which) {
        return xdr::decode<T>(must(session().call(file.file, nfs4::GetAttr{{which}})).values).value();
    }

    // At the data servers. Writes are stable.
    Result<nfs4::WriteResult> write(const HeldLayout::Target& target, std::uint64_t offset, std::string_view data);
    Result<Data> read(const HeldLayout::Target& target, std::uint64_t offset, std::uint32_t count);
    Result<> write(const HeldLayout& layout, std::uint64_t offset, std::string_view data);
    Result<Data> read(const HeldLayout& layout, std::uint64_t offset = 0, std::uint32_t count = nfs4::max_io_bytes);

    // A whole file by layout, from open to close.
    void put(std::string_view name, std::string_view content);
    Result<std::string> get(std::string_view name);

    [[nodiscard]] nfs4::client::Session& session() { return *session_; }
    [[nodiscard]] const Handle& root() const { return root_; }

    /// By default a recall is answered with "I have no such layout", which ends it.
    Status recall_answer = Status::nomatching_layout;
    unsigned recalls = 0;

private:
    /// Opens a new session if the data server has restarted.
    template <class Operation>
    Result<typename Operation::Response> call(const HeldLayout::Target& target, const Operation& operation);
    Bytes describe(const nfs4::DeviceId& id, nfs4::LayoutType type);
    void read_files_layout(Bytes body, HeldLayout& layout);
    void read_flex_layout(Bytes body, HeldLayout& layout);

    const Address server_;
    const std::string owner_;
    std::optional<nfs4::client::Session> session_;
    Handle root_;
    std::map<nfs4::DeviceId, std::string> devices_;
    std::map<std::uint16_t, nfs4::client::Session> data_sessions_;
};

}  // namespace sluice::test
