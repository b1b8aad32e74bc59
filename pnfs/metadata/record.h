#pragma once

#include "pnfs/metadata/context.h"

namespace sluice::pnfs::metadata {

/// One file's placement in memory, and its way to the disk: the placeholder and the journal. One thread at a time.
///
/// The journal always lists at least what the stored placement leaves to do. So an entry grows before the placement is
/// saved, and shrinks only once the placement is on the disk.
class Record {
public:
    enum class Urgency { none, in_cache, on_disk };

    Record(const Context& context, nfs4::fs::NodeRef node, Placement stored);

    Placement placement;

    /// An earlier incarnation may have let stores take writes that the placement does not show.
    [[nodiscard]] bool was_left_open() const { return left_open_; }
    [[nodiscard]] bool is_saved() const { return unsaved_ == Urgency::none; }
    [[nodiscard]] bool is_journalled_as_writing() const { return writing_; }
    [[nodiscard]] bool has_surplus_in_journal() const { return !wanted_entry().covers(journalled_); }
    [[nodiscard]] bool needs_mending() const { return !stores_behind().empty(); }

    void mark_changed(Urgency urgency) { unsaved_ = std::max(unsaved_, urgency); }
    /// The bytes changed this long ago, so the times and the change attribute must move.
    void mark_written(std::chrono::nanoseconds age);
    /// Whether the next write that comes to light takes the set-id bits away.
    void expect_unprivileged_write(bool expected) { unprivileged_writer_ = expected; }
    void set_writing(bool writing) { writing_ = writing; }
    void set_doomed(bool doomed) { doomed_ = doomed; }

    /// `still_writing` says that stores may take more writes.
    Result<> save(bool still_writing);
    /// Puts the placement on the disk, and then has the journal list just what is left to do.
    Result<> trim_journal();
    /// Has the objects removed, and the file forgotten.
    void bury();
    /// Leaves the file to whoever finds it next, as a crash would.
    void abandon();

private:
    [[nodiscard]] Journal::Subject subject() const;
    [[nodiscard]] Journal::Entry wanted_entry() const;
    [[nodiscard]] std::set<StoreId> stores_behind() const;
    Result<> extend_journal();
    Result<> touch_placeholder();

    const Context& context_;
    const nfs4::fs::NodeRef node_;
    Journal::Entry journalled_;
    Urgency unsaved_ = Urgency::none;
    std::optional<std::int64_t> written_at_nanoseconds_;
    bool left_open_ = false;
    bool writing_ = false;
    bool doomed_ = false;
    bool unprivileged_writer_ = false;
};

}  // namespace sluice::pnfs::metadata
