#include "pnfs/metadata/file.h"

#include "nfs4/fs/posix_acl.h"
#include "pnfs/metadata/file_table.h"
#include "pnfs/metadata/layout_body.h"
#include "pnfs/metadata/proxy_io.h"
#include "transport/xdr/decoder.h"

namespace sluice::pnfs::metadata {

namespace fs = nfs4::fs;
using nfs4::NfsResult;
using nfs4::Status;

namespace {

constexpr std::chrono::seconds layout_pause{10};
constexpr std::chrono::minutes error_memory{1};
constexpr auto stale_file = static_cast<std::errc>(ESTALE);

void note_latencies(const Context& context, const nfs4::DeviceId& device, const FlexLayoutUpdate& update) {
    const auto server = context.fleet.server_of(Devices::store_of(device));
    if (!server) return;
    if (update.reads.completed > 0) server->client_read_us = update.reads.mean_microseconds();
    if (update.writes.completed > 0) server->client_write_us = update.writes.mean_microseconds();
}

}  // namespace

class File::Grant final : public nfs4::state::LayoutGrant {
public:
    Grant(std::shared_ptr<File> file, Serial serial) : file_(std::move(file)), serial_(serial) {}
    ~Grant() override { end(false); }
    void revoke() override { end(true); }

    std::vector<Devices::Ref> devices;

private:
    void end(bool revoked) {
        file_->grants_.end(serial_, revoked);
        if (file_->grants_.has_news()) file_->table_.keep(file_, revoked);
    }

    const std::shared_ptr<File> file_;
    const Serial serial_;
};

File::Lock::Lock(File& file, Kind kind, Blocking blocking)
    : file_(file),
      sole_(file.gate_, std::defer_lock),
      shared_(file.gate_, std::defer_lock),
      held_(file.mutex_, std::defer_lock) {
    if (blocking == Blocking::allowed) {
        std::unique_lock turn(file.turnstile_);
        kind == Kind::sole ? sole_.lock() : shared_.lock();
        turn.unlock();
        held_.lock();
    } else if (!(kind == Kind::sole ? sole_.try_lock() : shared_.try_lock()) || !held_.try_lock()) {
        return;
    }
    file_.state_.take_news();
}

File::Lock::~Lock() {
    if (held_ && file_.is_restless() && !std::exchange(file_.kept_, true))
        file_.table_.keep(file_.shared_from_this(), false);
}

void File::Lock::let_go_during(const std::function<void()>& transfer) {
    held_.unlock();
    transfer();
    held_.lock();
}

File::File(const Context& context, FileTable& table, fs::NodeRef node, Placement placement)
    : table_(table),
      node_(std::move(node)),
      object_(placement.object),
      layout_type_(placement.is_mirrored() ? nfs4::LayoutType::flexfiles : nfs4::LayoutType::files),
      state_(context, node_, std::move(placement), grants_) {}

File::~File() {
    table_.forget(object_);
}

File::Lock File::lock() {
    return {*this, Lock::Kind::sole, Blocking::allowed};
}

template <class Body>
auto File::with_state(Blocking blocking, Body body, Lock::Kind kind) -> decltype(body(std::declval<FileState&>())) {
    const Lock state(*this, kind, blocking);
    if (blocking == Blocking::forbidden && (!state || buried_ || !state->is_quiet())) return fail(Status::would_block);
    if (buried_) return fail(Status::stale);
    return body(*state);
}

bool File::is_restless() const {
    return !buried_ && !abandoned_ && (nameless_ || state_.needs_tidying());
}

void File::tidy(bool patient) {
    std::optional<Lock> held(std::in_place, *this, Lock::Kind::beside_io, Blocking::allowed);
    // What is done beside a writer need not hold up its stream.
    if (!patient || nameless_ || !state_.has_recent_writer()) held.emplace(*this, Lock::Kind::sole, Blocking::allowed);
    const Lock& state = *held;
    kept_ = false;
    if (buried_ || unlinks_in_progress_ > 0) return;
    const bool pinned = [this] {
        const std::lock_guard guard(pins_mutex_);
        return !pins_.expired();
    }();
    if (nameless_ && !pinned) {
        buried_ = true;
        state->record.bury();
        state->recall();
        return;
    }
    // A local process has removed the placeholder, or a reload its export.
    const auto stat = node_->stat(Blocking::allowed);
    abandoned_ = !nameless_ && !stat && stat.error() == stale_file;
    if (abandoned_) return state->record.abandon();
    std::ignore = state->tidy(patient);
}

NfsResult<fs::OpenFile::Read> File::read(std::uint64_t offset, MutableBytes target, Blocking blocking) {
    if (blocking == Blocking::forbidden) return fail(Status::would_block);
    Lock state(*this, Lock::Kind::beside_io, blocking);
    if (buried_) return fail(Status::stale);
    return proxy_read(state, offset, target);
}

NfsResult<nfs4::WriteResult> File::write(const fs::Caller& caller, std::uint64_t offset, Bytes data,
                                         nfs4::Stability stability) {
    if (caller.blocking == Blocking::forbidden) return fail(Status::would_block);
    if (!data.empty()) TRY(drop_set_gid_unless_member(caller.credentials));
    std::optional<Lock> state(std::in_place, *this, Lock::Kind::beside_io, caller.blocking);
    // Two writes of the same bytes must reach every copy in one order.
    if (state_.writes.overlap(offset, offset + data.size())) state.emplace(*this, Lock::Kind::sole, caller.blocking);
    if (buried_) return fail(Status::stale);
    return proxy_write(*state, caller, offset, data, stability);
}

// As Linux does. The set-id bits that grant something go with any user's write, which the Record sees to.
Result<> File::drop_set_gid_unless_member(const fs::Credentials& writer) {
    if (writer.uid == 0) return {};
    TRY_LET(stat, node_->stat(Blocking::allowed));
    if ((stat.mode & S_ISGID) == 0 || fs::in_group(writer, stat.gid)) return {};
    return node_->change(fs::Caller{}, {.mode = stat.mode & ALLPERMS & ~S_ISGID});
}

NfsResult<nfs4::Verifier> File::commit() {
    return with_state(Blocking::allowed, proxy_commit);
}

NfsResult<File::Granted> File::grant(nfs4::ClientId client, nfs4::IoMode mode, const fs::Caller& caller) {
    const bool writable = mode == nfs4::IoMode::read_write;
    if (writable && caller.blocking == Blocking::forbidden) return fail(Status::would_block);
    auto granted = with_state(caller.blocking, [&](FileState& state) -> NfsResult<Granted> {
        TRY(check_grantable(writable));
        if (writable) TRY(state.begin_writing(caller, true));
        const Serial serial = grants_.add(client, writable, state.context.self.next_serial());
        auto grant = std::make_unique<Grant>(shared_from_this(), serial);
        TRY_LET(body, write_layout(state, serial, writable, grant->devices));
        granted_since_error_ = true;
        return Granted{std::move(body), std::move(grant)};
    });
    if (granted || granted.error() == Status::would_block) return granted;
    const bool passing = granted.error() == Status::delay || granted.error() == Status::layouttrylater;
    return fail(passing ? Status::layouttrylater : Status::layoutunavailable);
}

NfsResult<> File::check_grantable(bool writable) const {
    if (state_.context.self.clock.now() < no_layouts_until_) return fail(Status::layoutunavailable);
    if (const Status answer = write_layouts_withheld_; writable && answer != Status::ok) return fail(answer);
    return {};
}

NfsResult<std::uint64_t> File::commit_layout(std::optional<std::uint64_t> last_byte_written) {
    return with_state(Blocking::allowed, [&](FileState& state) -> NfsResult<std::uint64_t> {
        // The stores' own word comes first. One that is down is asked later, as its share stays dirty.
        std::ignore = state.refresh();
        if (last_byte_written) TRY(state.extend_to(*last_byte_written + 1));
        return state.placement().size;
    });
}

NfsResult<> File::report_errors(const std::vector<nfs4::DeviceError>& errors) {
    if (layout_type_ != nfs4::LayoutType::flexfiles) return {};
    return with_state(Blocking::allowed, [&](FileState& state) {
        for (const nfs4::DeviceError& error : errors) take_error(state, error);
        return state.save();
    });
}

void File::take_error(FileState& state, const nfs4::DeviceError& error) {
    Share* share = state.placement().find(Devices::store_of(error.device));
    if (share == nullptr || !share->is_current()) return;
    if (const auto server = state.context.fleet.server_of(share->store)) server->check_soon();
    // Linux reports a failure to connect under no operation, and a reader's must not cost a copy. With no layout out,
    // the report is about one from before a restart.
    const bool names_write = error.op == nfs4::Op::write || error.op == nfs4::Op::commit;
    const bool writing = grants_.has_writers() ? error.op != nfs4::Op::read : names_write && !grants_.has_any();
    const bool unreachable = error.status == Status::nxio;
    if ((error.status == Status::io || (unreachable && writing)) && state.give_up_on(*share)) return;

    // The write may have reached the other mirrors. They all have what was acknowledged, so none is given up.
    if (writing) state.mark_unequal(control::means_full(error.status) ? share->store : StoreId::none);
    if (!unreachable && grants_.has_any()) pause_layouts_if_repeated(state.context.self.clock.now());
}

// Given layout after layout, Linux would try the same I/O for ever, while through this server it gets an answer. But it
// then stays here for two minutes, so one error is not enough.
void File::pause_layouts_if_repeated(Instant now) {
    if (std::exchange(granted_since_error_, false) && now < last_error_ + error_memory)
        no_layouts_until_ = now + layout_pause;
    last_error_ = now;
}

NfsResult<> File::report_return(Bytes body, Blocking blocking) {
    if (layout_type_ != nfs4::LayoutType::flexfiles || body.empty()) return {};
    xdr::Decoder decoder(body);
    const auto reports = decoder.read<std::vector<FlexIoError>>();
    if (!decoder.ok()) return fail(Status::badxdr);
    std::vector<nfs4::DeviceError> errors;
    for (const FlexIoError& report : reports) errors.insert(errors.end(), report.errors.begin(), report.errors.end());
    if (!errors.empty() && blocking == Blocking::forbidden) return fail(Status::would_block);
    const auto statistics = decoder.read<std::vector<FlexIoStatistics>>();
    if (decoder.ok()) {
        for (const FlexIoStatistics& report : statistics) note_latencies(context(), report.device, report.update);
    }
    return errors.empty() ? NfsResult<>() : report_errors(errors);
}

void File::report_statistics(const nfs4::DeviceId& device, Bytes body) {
    if (layout_type_ != nfs4::LayoutType::flexfiles) return;
    if (const auto update = xdr::decode<FlexLayoutUpdate>(body)) note_latencies(context(), device, *update);
}

void File::before_rights_change() {
    lock()->fence_readers();
}

NfsResult<fs::Stat> File::stat(Blocking blocking) {
    return with_state(
        blocking,
        [&](FileState& state) -> NfsResult<fs::Stat> {
            TRY(state.refresh());
            TRY_LET(stat, node_->stat(blocking));
            stat.size = state.placement().size;
            stat.used_bytes = state.placement().used_bytes();
            return stat;
        },
        Lock::Kind::beside_io);
}

NfsResult<> File::resize(const fs::Caller& caller, fs::OpenFile& placeholder, std::uint64_t size) {
    return with_state(Blocking::allowed, [&](FileState& state) { return state.resize(caller, placeholder, size); });
}

NfsResult<> File::before_unlink() {
    const Lock state = lock();
    TRY_LET(stat, node_->stat(Blocking::allowed));
    if (stat.links <= unlinks_in_progress_ + 1) {
        losing_last_name_ = true;
        state->record.set_doomed(true);
        const auto saved = state->save();
        // On a full disk the removal is what makes room, so it goes ahead: only a crash could then leave the objects.
        if (!saved && (saved.error() != Status::nospc || !context().journal.has_room_in_queue())) {
            losing_last_name_ = unlinks_in_progress_ > 0;
            state->record.set_doomed(losing_last_name_ || nameless_);
            return saved;
        }
    }
    ++unlinks_in_progress_;
    return {};
}

void File::after_unlink() {
    const Lock state = lock();
    const auto stat = node_->stat(Blocking::allowed);
    nameless_ = nameless_ || (stat ? stat->links == 0 : losing_last_name_ && stat.error() == stale_file);
    if (--unlinks_in_progress_ > 0) return;
    losing_last_name_ = false;
    state->record.set_doomed(nameless_);
}

std::shared_ptr<void> File::pin() {
    const std::lock_guard guard(pins_mutex_);
    std::shared_ptr<void> pin = pins_.lock();
    if (!pin) pins_ = pin = std::make_shared<std::shared_ptr<File>>(shared_from_this());
    return pin;
}

}  // namespace sluice::pnfs::metadata
