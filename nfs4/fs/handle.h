#pragma once

#include "base/mac.h"
#include "nfs4/fs/kernel.h"

namespace sluice::nfs4::fs {

/// Names one file of a file system for good, whatever becomes of its inode number.
struct FileId {
    static constexpr std::size_t max_bytes = 96;
    /// The `type` on a file system without kernel handles, where the time of birth has to tell files apart.
    static constexpr std::uint8_t birth_type = 0xff;

    std::uint64_t inode = 0;
    std::uint8_t type = 0;
    boost::container::static_vector<std::byte, max_bytes> bytes;

    /// Of `fd` itself or of `name` in it, which `status` describes. Needs no privilege.
    static Result<FileId> of(int fd, const char* name, const Status& status);
    /// An O_PATH descriptor, on the mount of `mount_fd`. Needs CAP_DAC_READ_SEARCH.
    [[nodiscard]] Result<UniqueFd> open(int mount_fd) const;

    friend bool operator==(const FileId&, const FileId&) = default;
};

/// What clients hold: format (1 byte), kernel handle type (1), export (6), inode number (8), kernel handle, tag (16).
/// Numbers are little-endian.
class HandleCodec {
public:
    using Handle = boost::container::static_vector<std::byte, 128>;

    /// What a handle says, before its tag is checked.
    struct Claim {
        std::uint64_t export_id;
        std::uint64_t inode;
    };

    explicit HandleCodec(Bytes secret);

    /// Differs once the name is given to another directory, so that the old one's handles do not carry over.
    [[nodiscard]] std::uint64_t export_id(std::string_view name, const FileId& root, const timespec& born) const;
    /// For FileKey::generation.
    [[nodiscard]] std::uint64_t generation(const FileId& file) const;

    [[nodiscard]] Handle encode(std::uint64_t export_id, const FileId& file) const;
    [[nodiscard]] static Result<Claim> peek(Bytes handle);
    [[nodiscard]] bool is_genuine(Bytes handle) const;
    /// Of a genuine handle.
    [[nodiscard]] static FileId file_of(Bytes handle);
    /// Takes the same time wherever they differ, since one may be a guess at the other's tag.
    [[nodiscard]] static bool same(Bytes left, Bytes right);

private:
    Mac handles_;
    Mac numbers_;
};

[[nodiscard]] inline Bytes view_of(const HandleCodec::Handle& handle) {
    return {handle.data(), handle.size()};
}

}  // namespace sluice::nfs4::fs
