#pragma once

#include <unordered_map>
#include <unordered_set>

#include "pnfs/metadata/file.h"

namespace sluice::pnfs::metadata {

/// The files that are in memory, one File for each. Any thread may call it.
class FileTable {
public:
    using FileRef = std::shared_ptr<File>;

    /// `on_work` runs when a file has been kept while none was, or urgently. It must not block.
    FileTable(const Context& context, std::function<void()> on_work)
        : context_(context), on_work_(std::move(on_work)) {}
    ~FileTable();

    /// Null for a file that holds its own bytes. Fails with Status::io, and sets `flaw` if given, if its record is not
    /// to be believed.
    nfs4::NfsResult<FileRef> find(const nfs4::fs::NodeRef& node, Blocking blocking, std::string_view* flaw = nullptr);
    /// Blocks. Fails with Status::stale if the file is gone, and with Status::noent if its export is not served.
    nfs4::NfsResult<FileRef> find(const Journal::Subject& subject);

    // These never block.
    [[nodiscard]] FileRef in_memory(const ObjectId& object) const;
    [[nodiscard]] std::vector<FileRef> all_in_memory() const;
    /// Holds a file until it is next tidied.
    void keep(FileRef file, bool urgently);
    [[nodiscard]] std::vector<FileRef> take_kept();
    [[nodiscard]] bool keeps_any() const;
    /// For a File that is being destroyed.
    void forget(const ObjectId& object);

private:
    const Context& context_;
    const std::function<void()> on_work_;
    mutable std::mutex mutex_;
    std::unordered_map<ObjectId, std::weak_ptr<File>, RandomBytesHash> files_;
    std::unordered_set<FileRef> kept_;
};

}  // namespace sluice::pnfs::metadata
