#pragma once

#include "pnfs/metadata/grants.h"
#include "pnfs/metadata/record.h"
#include "pnfs/metadata/writes_in_flight.h"

namespace sluice::pnfs::metadata {

/// Keeps one file's placement in step with its stores. One thread at a time; calls block unless they say otherwise.
///
/// Three rules make size and end-of-file right without the client's help:
/// 1. A store takes writes only while its share is dirty, so the size is found by asking the dirty shares alone.
/// 2. A store that was told the final size is fenced before anything else can make the file grow.
/// 3. A share that is no longer current is fenced before the file is written again.
///
/// file_admissions.cpp says what each store may serve, and file_mirrors.cpp which copies count.
class FileState {
public:
    using Need = control::Admit::Need;
    using Filter = std::function<bool(const Share&)>;
    using Failures = std::map<StoreId, nfs4::Status>;

    /// While one share is being filled from another, writes through this server go to both.
    struct Copying {
        StoreId source;
        StoreId target;
    };

    /// Never blocks.
    FileState(const Context& context, const nfs4::fs::NodeRef& node, Placement stored, Grants& grants);

    const Context& context;
    Record record;
    std::optional<Copying> copying;
    WritesInFlight writes;

    // These never block.
    [[nodiscard]] Placement& placement() { return record.placement; }
    /// Draws the consequences of the layouts that have ended. Call it before anything else.
    void take_news();
    /// The placement shows everything, and no store is owed a fence.
    [[nodiscard]] bool is_quiet() const;
    [[nodiscard]] bool needs_tidying() const;
    [[nodiscard]] bool has_recent_writer() const;
    /// The current shares that are up, best first. Of mirrors that may differ, only one is readable.
    [[nodiscard]] std::vector<Share*> readable_mirrors();
    /// The terms, if the share can be admitted without a call to any store.
    std::optional<Terms> issue_ticket(Share& share, Serial grant, bool writable);
    /// Takes a mirror out of use, unless no other is current and up. Save afterwards.
    bool mark_stale(Share& share);
    /// If given, `reference` is the mirror that the others are to be made equal to. Save afterwards.
    void mark_unequal(StoreId reference = StoreId::none);
    void retire(Share& share);
    /// Takes in what a store has said of its object. `written` says whether clients may have changed it.
    void absorb(Share& share, const control::ObjectState& state, bool written);
    /// The share may take writes that it keeps only in memory.
    void expect_unsynced(Share& share) const;
    void recall() const;

    nfs4::NfsResult<> save();
    /// mark_stale(), once another mirror has just been heard to have its object. Save afterwards.
    bool give_up_on(Share& share);
    /// Brings size and times up to date. Fails if a store that may know more cannot be asked.
    nfs4::NfsResult<> refresh();
    /// Delivers the truncate or the fence that the share's store is owed.
    nfs4::NfsResult<> catch_up(Share& share);
    /// Sends the chosen stores whatever they are owed and takes in their answers. Fails only if it cannot save.
    nfs4::NfsResult<Failures> ask(const Filter& chosen, bool sync);
    /// The same, but any store's failure is its own.
    nfs4::NfsResult<> settle(const Filter& chosen, bool sync = false);
    /// Returns once no chosen store serves any layout. If one is out of reach it recalls them and fails with delay.
    nfs4::NfsResult<> fence(const Filter& chosen);
    /// Ends what layouts that have been given back could still read, at the stores that answer.
    void fence_readers();

    /// Before a write layout is granted, or a write is passed on.
    nfs4::NfsResult<> begin_writing(const nfs4::fs::Caller& caller, bool by_layout);
    /// Before one share may be written.
    nfs4::NfsResult<> prepare_write(Share& share);
    nfs4::NfsResult<Terms> admit(StoreId store, Serial grant, Need need);

    nfs4::NfsResult<> resize(const nfs4::fs::Caller& caller, nfs4::fs::OpenFile& placeholder, std::uint64_t size);
    /// For the size in a LAYOUTCOMMIT.
    nfs4::NfsResult<> extend_to(std::uint64_t size);
    /// Finishes what ended layouts have left. With `patient` it leaves a recent writer's entry for the next to use.
    nfs4::NfsResult<> tidy(bool patient);

private:
    [[nodiscard]] bool any_share(const Filter& filter) const;
    [[nodiscard]] bool can_learn_of_object(const Share& share) const;
    [[nodiscard]] bool has_stand_in(const Share& share) const;
    [[nodiscard]] control::Settle request_for(const Share& share, bool sync) const;
    void take_answer(Share& share, const control::Settle& request, const control::Settle::Response& answer);
    void take_failure(Share& share, nfs4::Status status);
    Terms note_admission(Share& share, Serial grant, bool writing, bool may_be_final);
    void forget_ended_admissions();
    void note_writer(const nfs4::fs::Caller& caller);
    void cut_shares(std::uint64_t size);

    const nfs4::fs::FileKey key_;
    Grants& grants_;
    /// Of mirrors that may differ, the one that is read.
    StoreId reference_{};
    Instant last_write_activity_{};
    /// A LAYOUTCOMMIT may still speak of bytes that a truncate has dropped since.
    bool cut_under_layout_ = false;
};

}  // namespace sluice::pnfs::metadata
