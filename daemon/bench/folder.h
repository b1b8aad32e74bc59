#pragma once

#include "daemon/bench/connection.h"
#include "daemon/bench/pattern.h"

namespace sluice::bench {

using Handle = std::vector<std::byte>;

/// What the Linux client asks of a file.
inline constexpr nfs4::GetAttr usual_attributes = [] {
    using enum nfs4::Attribute;
    return nfs4::GetAttr{{type, change, size, fsid, fileid, mode, numlinks, owner, owner_group, rawdev, space_used,
                          time_access, time_metadata, time_modify, mounted_on_fileid}};
}();

/// The attributes that are checked.
struct Facts {
    [[nodiscard]] static Facts of(const nfs4::Attributes& usual);
    friend bool operator==(const Facts&, const Facts&) = default;

    nfs4::FileType type{};
    std::uint64_t size = 0;
    std::uint64_t file_id = 0;
};

struct File {
    std::string name;
    Handle handle;
    Facts facts;
};

/// An OPEN that asks for no delegation. Each `owner` has opens of its own.
[[nodiscard]] nfs4::Open open_by_name(const Session& session, std::string_view owner, std::string_view name);
/// The same, creating a file that every user may write.
[[nodiscard]] nfs4::Open create_by_name(const Session& session, std::string_view owner, std::string_view name);

/// The folder on the server that a run works in, with files named 0, 1, 2 and so on. Failures throw.
class Folder {
public:
    /// Finds or makes a folder in the plan's path for files of this kind and size.
    Folder(const Plan& plan, std::string_view kind, std::uint64_t file_bytes);
    /// Removes it, unless the plan keeps it.
    ~Folder();

    /// Finds the plan's files, and makes those that are missing or short.
    void populate();
    void for_each_entry(const std::function<void(std::string_view name)>& visit);
    /// Ends the session that made the files, whose lease a long run would outlast.
    void disconnect();

    [[nodiscard]] const Handle& handle() const { return handle_; }
    [[nodiscard]] const std::vector<File>& files() const { return files_; }
    /// What populate() writes.
    [[nodiscard]] const Pattern& pattern() const { return pattern_; }

private:
    void fill(const std::vector<std::uint32_t>& indexes);
    void remove();

    const Plan& plan_;
    std::uint64_t file_bytes_;
    Session session_;
    std::string name_;
    Handle parent_;
    Handle handle_;
    std::vector<File> files_;
    Pattern pattern_{0};
};

}  // namespace sluice::bench
