#pragma once

#include "nfs4/proto/layout.h"
#include "nfs4/state/layout_grant.h"
#include "nfs4/state/recall.h"

namespace sluice::nfs4::state {

/// One client's layouts of one file: at most one for each I/O mode, each for the whole file (RFC 8881 12.5).
struct Layout final : Recallable {
    static constexpr Kind own_kind = Kind::layout;

    void end(Ending ending) override;
    /// LAYOUTRETURN. Gives the stateid if a layout is left.
    NfsResult<std::optional<Stateid>> give_back(std::uint32_t sent_seqid, IoMode mode, bool whole_file);
    [[nodiscard]] bool is_writable();

    LayoutType type{};
    std::unique_ptr<LayoutGrant> for_reading;
    std::unique_ptr<LayoutGrant> for_writing;
    std::uint32_t seqid_at_read_grant = 0;
    std::uint32_t seqid_at_write_grant = 0;
    /// When its client was first refused another layout because of the recall, and first since the latest grant.
    std::optional<Instant> first_refused;
    std::optional<Instant> refused_since;

private:
    callback::Callback new_recall() override;
    [[nodiscard]] bool abandoned() const override;
    /// A write that ends after the recall leaves Linux holding the layout for a LAYOUTCOMMIT. Its writeback thread
    /// would send that, but may itself be waiting for a new layout. Each recall has it sent, which ends the deadlock.
    [[nodiscard]] bool needs_reminders() const override { return true; }
};

/// Leave to prepare a layout, which lapses if the file's layouts are recalled meanwhile.
struct LayoutTicket {
    FileRef file;
    IoMode mode{};
    std::uint64_t recalls = 0;
};

/// `basis` is any state that the client holds on the file.
NfsResult<LayoutTicket> apply_for_layout(const State& basis, IoMode mode, const Origin& origin);
NfsResult<Stateid> add_layout(const LayoutTicket& ticket, const fs::NodeRef& node, LayoutType type,
                              std::unique_ptr<LayoutGrant> grant, const Origin& origin);

/// For a client whose lease has run out. If it died in mid-write, mirrors differ until these layouts have ended.
void recall_mirror_writes(const Client& client);

/// After a close: layouts are to be returned with it, so one that stays is recalled. The file's mutex is held.
void expect_layout_return(File& file, const ClientRef& client);

}  // namespace sluice::nfs4::state
