#include "tests/pnfs/layout_client.h"

#include <fmt/core.h>

#include "pnfs/metadata/layout_types.h"
#include "transport/tcp/requester.h"

namespace sluice::test {

using namespace nfs4;
namespace bodies = pnfs::metadata;

namespace {

client::Session open_session(const Address& server, client::SessionOptions options) {
    auto requester = tcp::connect(server, {});
    if (!requester) throw std::system_error(std::make_error_code(requester.error()), server.to_string());
    client::Channel channel(std::move(*requester), 2);
    channel.act_as(::geteuid(), ::getegid());
    return must(client::Session::open(std::move(channel), std::move(options)));
}

/// Of the universal address h1.h2.h3.h4.p1.p2
Address tcp_address(const bodies::Paths& paths) {
    const std::string& text = paths.back().address;
    const std::size_t low = text.rfind('.');
    const std::size_t high = text.rfind('.', low - 1);
    return Address::parse(text.substr(0, high),
                          std::stoi(text.substr(high + 1)) * 256 + std::stoi(text.substr(low + 1)))
        .value();
}

NfsResult<Data> copy_of(const NfsResult<ReadResult>& result) {
    TRY(result);
    return Data{std::string(text_of(result->data.bytes)), result->eof};
}

/// Visits the pieces of a range, each with the index of its target, until `visit` returns false.
void for_each_piece(const HeldLayout& layout, std::uint64_t offset, std::uint64_t count, auto visit) {
    for (const std::uint64_t end = offset + count; offset < end;) {
        const std::uint64_t unit = layout.type == LayoutType::files ? layout.unit_bytes : end;
        const std::uint64_t size = std::min(end - offset, unit - offset % unit);
        if (!visit(offset / unit % layout.targets.size(), offset, size)) return;
        offset += size;
    }
}

}  // namespace

const HeldLayout::Target& HeldLayout::at(const Daemon& data_server) const {
    return targets.at(std::ranges::find(targets, data_server.address(), &Target::address) - targets.begin());
}

LayoutClient::LayoutClient(const Daemon& server, std::string owner)
    : server_(server.address()), owner_(std::move(owner)) {
    reconnect();
}

void LayoutClient::reconnect() {
    const auto on_callback = [this](CallbackOp op, xdr::Decoder& arguments, xdr::Encoder& /*result*/) {
        arguments.take(arguments.rest().size());
        if (op == CallbackOp::layoutrecall) ++recalls;
        return recall_answer;
    };
    session_.emplace(open_session(server_, {.owner = owner_, .on_callback = on_callback}));
    root_ = must(session().call(PutRootFh{}, Lookup{"data"}, GetFh{}));
}

template <class Operation>
NfsResult<typename Operation::Response> LayoutClient::call(const HeldLayout::Target& target,
                                                           const Operation& operation) {
    const std::uint16_t port = target.address.port();
    if (const auto known = data_sessions_.find(port); known != data_sessions_.end()) {
        auto result = known->second.call(target.handle, operation);
        if (!known->second.is_broken()) return result;
        data_sessions_.erase(known);
    }
    return data_sessions_.emplace(port, open_session(target.address, {})).first->second.call(target.handle, operation);
}

Bytes LayoutClient::describe(const DeviceId& id, LayoutType type) {
    std::string& body = devices_[id];
    if (body.empty()) body = text_of(must(session().call(GetDeviceInfo{id, type, 65536})).body);
    return bytes_of(body);
}

Opened LayoutClient::open(std::string_view name) {
    const Values mode{{Attribute::mode}, std::uint32_t{0644}};
    const Open request{.access = share::both | share::want_no_delegation,
                       .owner = {session().client_id(), "owner"},
                       .create = CreateHow{CreateMode::unchecked, mode},
                       .claim = {.kind = Claim::name, .name = name}};
    client::Results results = session().run(root_, request, GetFh{});
    const Stateid stateid = must(results.read<PutFh, Open>()).stateid;
    return {must(results.read<GetFh>()), {0, stateid.other}};
}

void LayoutClient::close(const Opened& file) {
    must(session().call(file.file, Close{.stateid = file.stateid}));
}

NfsResult<HeldLayout> LayoutClient::get_layout(const Opened& file, IoMode mode) {
    LayoutGet request{false, LayoutType::files, mode, 0, to_the_end, 0, file.stateid, 4096};
    auto granted = session().call(file.file, request);
    if (status_of(granted) == Status::unknown_layouttype) {
        request.type = LayoutType::flexfiles;
        granted = session().call(file.file, request);
    }
    TRY(granted);
    return decode(*granted);
}

HeldLayout LayoutClient::decode(const LayoutGetResult& granted) {
    HeldLayout layout{granted.layouts.at(0).type, granted.stateid};
    const std::string body(text_of(granted.layouts.at(0).body));
    if (layout.type == LayoutType::files) {
        read_files_layout(bytes_of(body), layout);
    } else {
        read_flex_layout(bytes_of(body), layout);
    }
    return layout;
}

void LayoutClient::read_files_layout(Bytes body, HeldLayout& layout) {
    const auto files = xdr::decode<bodies::FilesLayout>(body).value();
    const auto device = xdr::decode<bodies::FilesDevice>(describe(files.device, layout.type)).value();
    layout.unit_bytes = files.unit_bytes;
    const std::size_t width = device.stripe_indices.size();
    for (std::size_t position = 0; position < width; ++position) {
        const auto& paths = device.servers.at(device.stripe_indices[(position + files.first_stripe_index) % width]);
        layout.targets.push_back({files.device, tcp_address(paths), files.handles.at(0)});
    }
}

void LayoutClient::read_flex_layout(Bytes body, HeldLayout& layout) {
    const auto flex = xdr::decode<bodies::FlexLayout>(body).value();
    for (const auto& mirror : flex.mirrors) {
        const auto device = xdr::decode<bodies::FlexDevice>(describe(mirror.at(0).device, layout.type)).value();
        layout.targets.push_back({mirror.at(0).device, tcp_address(device.paths), mirror.at(0).handles.at(0)});
    }
}

HeldLayout LayoutClient::layout(const Opened& file, IoMode mode) {
    NfsResult<HeldLayout> layout;
    std::ignore = eventually([&] {
        layout = get_layout(file, mode);
        return status_of(layout) != Status::layouttrylater && status_of(layout) != Status::recallconflict;
    });
    return must(layout);
}

void LayoutClient::give_back(const Opened& file, const HeldLayout& layout, const std::vector<DeviceError>& errors) {
    const auto body = xdr::encode(std::vector<bodies::FlexIoError>{{0, to_the_end, {}, errors}}, std::uint32_t{0});
    const auto returned = session().call(file.file, LayoutReturn{.type = layout.type,
                                                                 .mode = IoMode::any,
                                                                 .length = to_the_end,
                                                                 .stateid = {0, layout.stateid.other},
                                                                 .body = body});
    // The answer to a recall may have ended it already.
    if (status_of(returned) != Status::bad_stateid || recalls == 0) must(returned);
}

NfsResult<WriteResult> LayoutClient::write(const Opened& file, std::uint64_t offset, std::string_view data,
                                           Stability stability) {
    return session().call(file.file, Write{file.stateid, offset, stability, {bytes_of(data)}});
}

NfsResult<Data> LayoutClient::read(const Opened& file, std::uint64_t offset, std::uint32_t count) {
    return copy_of(session().call(file.file, Read{file.stateid, offset, count}));
}

Status LayoutClient::resize(const Opened& file, std::uint64_t size) {
    return session().run(file.file, SetAttr{file.stateid, Values{{Attribute::size}, size}}).status();
}

void LayoutClient::remove(std::string_view name) {
    must(session().call(root_, Remove{name}));
}

NfsResult<WriteResult> LayoutClient::write(const HeldLayout::Target& target, std::uint64_t offset,
                                           std::string_view data) {
    return call(target, Write{{}, offset, Stability::file_sync, {bytes_of(data)}});
}

NfsResult<Data> LayoutClient::read(const HeldLayout::Target& target, std::uint64_t offset, std::uint32_t count) {
    return copy_of(call(target, Read{{}, offset, count}));
}

NfsResult<> LayoutClient::write(const HeldLayout& layout, std::uint64_t offset, std::string_view data) {
    NfsResult<> outcome;
    for_each_piece(layout, offset, data.size(), [&](std::size_t stripe, std::uint64_t at, std::uint64_t size) {
        for (std::size_t index = 0; index < layout.targets.size() && outcome; ++index) {
            if (layout.type == LayoutType::files && index != stripe) continue;
            const auto written = write(layout.targets[index], at, data.substr(at - offset, size));
            if (!written || written->count != size) outcome = fail(written ? Error(Status::io) : written.error());
        }
        return outcome.has_value();
    });
    return outcome;
}

NfsResult<Data> LayoutClient::read(const HeldLayout& layout, std::uint64_t offset, std::uint32_t count) {
    NfsResult<Data> whole;
    for_each_piece(layout, offset, count, [&](std::size_t stripe, std::uint64_t at, std::uint64_t size) {
        const auto piece = read(layout.targets[stripe], at, size);
        whole = piece ? NfsResult<Data>(Data{whole->bytes + piece->bytes, piece->eof}) : piece;
        return piece && !piece->eof && piece->bytes.size() == size;
    });
    return whole;
}

void LayoutClient::put(std::string_view name, std::string_view content) {
    const Opened file = open(name);
    const HeldLayout held = layout(file);
    must(write(held, 0, content));
    give_back(file, held);
    std::ignore = size(file);
    close(file);
}

NfsResult<std::string> LayoutClient::get(std::string_view name) {
    const Opened file = open(name);
    const HeldLayout held = layout(file, IoMode::read);
    const auto data = read(held);
    give_back(file, held);
    close(file);
    TRY(data);
    return data->bytes;
}

}  // namespace sluice::test
