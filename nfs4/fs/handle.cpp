#include "nfs4/fs/handle.h"

#include <endian.h>
#include <fcntl.h>

#include <cstring>

#include "nfs4/fs/export_table.h"

namespace sluice::nfs4::fs {
namespace {

constexpr std::size_t type_offset = 1;
constexpr std::size_t export_offset = 2;
constexpr std::size_t export_bytes = 6;
constexpr std::size_t inode_offset = export_offset + export_bytes;
constexpr std::size_t header_bytes = inode_offset + sizeof(std::uint64_t);
constexpr std::size_t tag_bytes = sizeof(Mac::Tag);
static_assert(header_bytes + FileId::max_bytes + tag_bytes == HandleCodec::Handle::static_capacity);

/// AT_HANDLE_FID of Linux 6.5: a handle that only identifies, which any file system can give.
constexpr int identify_only = 0x200;
/// What that gives where the file system has nothing of its own: the inode number, and a generation that is often 0.
constexpr std::uint8_t generic_type = 0x81;

class KernelHandle {
public:
    file_handle* operator->() { return get(); }
    file_handle* get() { return reinterpret_cast<file_handle*>(storage_.data()); }

private:
    alignas(file_handle) std::array<std::byte, sizeof(file_handle) + FileId::max_bytes> storage_;
};

template <class Buffer>
void append_number(Buffer& buffer, std::uint64_t number, std::size_t size = sizeof(std::uint64_t)) {
    const std::uint64_t little = htole64(number);
    const auto* first = reinterpret_cast<const std::byte*>(&little);
    buffer.insert(buffer.end(), first, first + size);
}

std::uint64_t read_number(const std::byte* first, std::size_t size = sizeof(std::uint64_t)) {
    std::uint64_t little = 0;
    std::memcpy(&little, first, size);
    return le64toh(little);
}

template <class Buffer>
void append_time(Buffer& buffer, const timespec& time) {
    append_number(buffer, time.tv_sec);
    append_number(buffer, time.tv_nsec, sizeof(std::uint32_t));
}

}  // namespace

Result<FileId> FileId::of(int fd, const char* name, const Status& status) {
    FileId id{.inode = status.inode, .type = birth_type};
    for (const int flags : {0, identify_only}) {
        KernelHandle handle;
        handle->handle_bytes = max_bytes;
        int mount = 0;
        if (::name_to_handle_at(fd, name, handle.get(), &mount, AT_EMPTY_PATH | flags) == 0) {
            const auto* first = reinterpret_cast<const std::byte*>(handle->f_handle);
            id.type = handle->handle_type;
            id.bytes.assign(first, first + handle->handle_bytes);
            if (flags == 0 || id.type != generic_type) return id;
            break;
        }
        if (errno != EOPNOTSUPP && errno != EOVERFLOW && errno != EINVAL && errno != EPERM && errno != ENOSYS) {
            return fail_with_errno();
        }
    }
    append_time(id.bytes, status.born);
    append_number(id.bytes, IFTODT(status.mode), 1);
    return id;
}

Result<UniqueFd> FileId::open(int mount_fd) const {
    KernelHandle handle;
    handle->handle_type = type;
    handle->handle_bytes = bytes.size();
    std::memcpy(handle->f_handle, bytes.data(), bytes.size());
    return owned(::open_by_handle_at(mount_fd, handle.get(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
}

HandleCodec::HandleCodec(Bytes secret) : handles_(secret, "file handle"), numbers_(secret, "file number") {}

std::uint64_t HandleCodec::export_id(std::string_view name, const FileId& root, const timespec& born) const {
    std::vector<std::byte> message(bytes_of(name).begin(), bytes_of(name).end());
    append_number(message, generation(root));
    append_number(message, root.inode);
    append_time(message, born);
    return read_number(numbers_.sign(message).data(), export_bytes);
}

std::uint64_t HandleCodec::generation(const FileId& file) const {
    return read_number(numbers_.sign({file.bytes.data(), file.bytes.size()}).data());
}

HandleCodec::Handle HandleCodec::encode(std::uint64_t export_id, const FileId& file) const {
    Handle handle{ExportTable::handle_format, std::byte{file.type}};
    append_number(handle, export_id, export_bytes);
    append_number(handle, file.inode);
    handle.insert(handle.end(), file.bytes.begin(), file.bytes.end());
    const Mac::Tag tag = handles_.sign(view_of(handle));
    handle.insert(handle.end(), tag.begin(), tag.end());
    return handle;
}

Result<HandleCodec::Claim> HandleCodec::peek(Bytes handle) {
    if (handle.size() < header_bytes + tag_bytes || handle.size() > Handle::static_capacity ||
        handle[0] != ExportTable::handle_format) {
        return fail(std::errc::bad_message);
    }
    return Claim{read_number(&handle[export_offset], export_bytes), read_number(&handle[inode_offset])};
}

bool HandleCodec::is_genuine(Bytes handle) const {
    return peek(handle) && handles_.verify(handle.first(handle.size() - tag_bytes), handle.last(tag_bytes));
}

FileId HandleCodec::file_of(Bytes handle) {
    return {.inode = read_number(&handle[inode_offset]),
            .type = std::to_integer<std::uint8_t>(handle[type_offset]),
            .bytes = {handle.begin() + header_bytes, handle.end() - tag_bytes}};
}

bool HandleCodec::same(Bytes left, Bytes right) {
    if (left.size() != right.size()) return false;
    const std::size_t tag = left.size() - tag_bytes;
    const auto difference = [&](std::size_t offset) {
        return read_number(&left[offset]) ^ read_number(&right[offset]);
    };
    return (difference(tag) | difference(tag + sizeof(std::uint64_t))) == 0 &&
           same_bytes(left.first(tag), right.first(tag));
}

}  // namespace sluice::nfs4::fs
