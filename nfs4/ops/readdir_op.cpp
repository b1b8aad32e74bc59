#include "nfs4/ops/admission.h"
#include "nfs4/ops/attribute_table.h"
#include "nfs4/ops/operations.h"

namespace sluice::nfs4::ops {
namespace {

constexpr std::uint64_t first_cookie = 3;

/// Appends entries to the reply while they fit (RFC 8881 18.23).
class Listing {
public:
    Listing(Compound& compound, const ReadDir& request)
        : compound_(compound),
          reply_(compound.reply),
          wanted_(request.wanted),
          limit_(reply_.position() + std::min<std::size_t>(request.max_bytes, compound.room())) {
        // Cookies stay good whatever happens to the directory, so there is nothing to verify.
        reply_(Verifier{});
    }

    /// Returns whether to go on.
    bool add(std::uint64_t cookie, std::string_view name, const NfsResult<AttributeSource>& source) {
        if (!source && (source.error() == Status::noent || source.error() == Status::stale)) return true;
        if (!source && !wanted_.has(Attribute::rdattr_error)) {
            failure_ = source.error();
            return false;
        }
        const std::size_t start = reply_.position();
        reply_(true, cookie, name);
        if (source) {
            encode_attributes(reply_, *source, wanted_);
        } else {
            const Status status = source.error().status;
            reply_(Bitmap{Attribute::rdattr_error});
            reply_.opaque([&] { reply_(status >= Status::would_block ? Status::delay : status); });
        }
        if (fits()) return has_entries_ = true;
        if (!reply_.ok()) failure_ = Status::delay;
        reply_.rewind(start);
        return false;
    }

    Streamed finish(bool eof) {
        // A failure is met again, and reported, by the call that asks for the rest.
        if (!fits() || (!has_entries_ && !eof)) return fail(failure_);
        reply_(false, eof);
        return {};
    }

    /// The attributes of a directory's entry, without the cost of a Node where that is possible.
    NfsResult<AttributeSource> describe(fs::Node& parent, fs::Node::Entry& entry) {
        AttributeSource source{compound_.server, compound_.minor_version, &parent.exported()};
        if ((wanted_ - Bitmap{Attribute::rdattr_error}).empty()) return source;
        TRY_LET(stat, entry.stat());
        source.stat = stat;
        const bool may_be_distributed =
            S_ISREG(stat.mode) && compound_.server.cluster.has_data_servers() && wants_sizes();
        if (may_be_distributed || !(wanted_ & (space_attributes | Bitmap{Attribute::acl})).empty()) {
            TRY_LET(node, parent.lookup(compound_.caller_for(parent), entry.name()));
            described_ = Target::of(std::move(node));
            return AttributeSource::of(compound_, described_, wanted_, AttributeSource::Writers::ignore);
        }
        if (wanted_.has(Attribute::filehandle)) TRY(entry.handle().map([&](Bytes handle) { source.handle = handle; }));
        return source;
    }

private:
    [[nodiscard]] bool fits() const { return reply_.ok() && reply_.position() + 2 * xdr::unit <= limit_; }

    [[nodiscard]] bool wants_sizes() const {
        using enum Attribute;
        return !(wanted_ & Bitmap{change, size, space_used, time_metadata, time_modify}).empty();
    }

    Compound& compound_;
    xdr::Encoder& reply_;
    const Bitmap wanted_;
    const std::size_t limit_;
    Target described_;
    Error failure_ = Status::toosmall;
    bool has_entries_ = false;
};

bool list_exports(Compound& compound, const ReadDir& request, Listing& listing) {
    std::uint64_t cookie = first_cookie - 1;
    for (const fs::Export* exported : compound.server.exports.exports()) {
        if (++cookie <= request.cookie || !admit(exported->rules(), compound.peer())) continue;
        const Target top = Target::of(exported->root());
        if (!listing.add(cookie, exported->rules().name, AttributeSource::of(compound, top, request.wanted)))
            return false;
    }
    return true;
}

}  // namespace

Streamed handle(Compound& compound, const ReadDir& request) {
    TRY(require_handle(compound.current));
    if (!(request.wanted & write_only_attributes).empty()) return fail(Status::inval);
    if (request.cookie != 0 && request.cookie < first_cookie) return fail(Status::bad_cookie);
    Listing listing(compound, request);
    if (compound.current.kind == Target::Kind::root) return listing.finish(list_exports(compound, request, listing));

    TRY_LET(parent, any_node(compound.current));
    if (parent->type() != S_IFDIR) return fail(Status::notdir);
    TRY_LET(eof, parent->list(compound.caller_for(*parent), request.cookie, [&](fs::Node::Entry& entry) {
        return listing.add(entry.cookie(), entry.name(), listing.describe(*parent, entry));
    }));
    return listing.finish(eof);
}

}  // namespace sluice::nfs4::ops
