#pragma once

#include "daemon/bench/folder.h"

namespace sluice::bench {

/// One of a connection's operations in flight. An operation is one call or several in a row.
struct Lane {
    /// Unique in the run: names the lane's owners and files.
    std::string name;
    /// Counts across all connections.
    std::uint32_t number = 0;
    /// How many of the operation's calls have been answered.
    std::uint32_t step = 0;
    std::uint32_t file = 0;
    std::uint64_t offset = 0;

    // For a later step.
    nfs4::Stateid stateid;
    nfs4::Verifier verifier{};
    Handle handle;
    std::uint64_t entries = 0;
};

/// One kind of operation on one connection. A wrong answer throws.
class Work {
public:
    struct Context {
        const Plan& plan;
        const Folder& folder;
        Session& session;
    };

    explicit Work(const Context& context) : plan(context.plan), folder(context.folder), session(context.session) {}
    virtual ~Work() = default;

    /// Writes the lane's next call.
    virtual void add_call(Lane& lane, nfs4::client::Compound& call) = 0;
    /// Returns whether the operation is complete.
    virtual bool read_results(Lane& lane, Results& results) = 0;
    /// After the timed part: last checks, and closing files.
    virtual void finish() {}

protected:
    [[nodiscard]] const File& file_of(const Lane& lane) const { return folder.files()[lane.file]; }

    const Plan& plan;
    const Folder& folder;
    Session& session;
};

struct WorkKind {
    enum class Files { none, empty, listed, read, written };

    std::string_view name;
    std::string_view description;
    Files files;
    std::unique_ptr<Work> (*make)(const Work::Context&);

    [[nodiscard]] bool moves_data() const { return files == Files::read || files == Files::written; }
};

[[nodiscard]] std::span<const WorkKind> work_kinds();

}  // namespace sluice::bench
