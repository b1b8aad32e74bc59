#include "tests/support/nfs_client.h"

#include <fmt/core.h>

#include "nfs4/ops/server.h"

namespace sluice::test {

using namespace nfs4;

void throw_status(Status status, const char* file, int line) {
    throw std::runtime_error(fmt::format("{}:{}: NFS status {}", file, line, static_cast<std::uint32_t>(status)));
}

NfsClient::NfsClient(NfsServer& server, client::SessionOptions options, std::uint32_t minor_version)
    : server_(server),
      session(must(client::Session::open(server.connect(minor_version), with_back_channel(std::move(options))))) {}

client::SessionOptions NfsClient::with_back_channel(client::SessionOptions options) {
    options.on_callback = [this](CallbackOp op, xdr::Decoder& arguments, xdr::Encoder& result) {
        const Bytes rest = arguments.take(arguments.rest().size());
        callbacks_.push_back({op, {rest.begin(), rest.end()}});
        result.append(callback_result);
        return callback_status;
    };
    return options;
}

// A connection's calls start in order, so the answer to a later one shows that this one has started.
void NfsClient::wait_until_seen() {
    must(session.send(1));
    if (must(session.receive()).tag != 1) throw std::runtime_error("the call was answered at once");
}

client::Results NfsClient::finish() {
    return must(session.receive()).results;
}

Handle NfsClient::find_export(std::string_view name) {
    return must(call(PutRootFh{}, Lookup{name}, GetFh{}));
}

Handle NfsClient::find(std::string_view path) {
    Handle handle = find_export("data");
    for (const auto& name : std::filesystem::path(path)) handle = must(call(handle, Lookup{name.native()}, GetFh{}));
    return handle;
}

Open NfsClient::open_request(std::string_view name, std::uint32_t access, std::uint32_t deny,
                             std::string_view owner) const {
    return {.access = (access & share::want_mask) != 0 ? access : access | share::want_no_delegation,
            .deny = deny,
            .owner = {session.client_id(), owner},
            .claim = {.kind = Claim::name, .name = name}};
}

NfsResult<Opened> NfsClient::open(const Handle& base, const Open& request) {
    client::Results results = session.run(base, request, GetFh{});
    TRY_LET(opened, (results.read<PutFh, Open>()));
    TRY_LET(file, results.read<GetFh>());
    return Opened{file, opened.stateid, opened.delegation};
}

NfsResult<Opened> NfsClient::open(std::string_view name, std::uint32_t access, std::uint32_t deny,
                                  std::string_view owner) {
    return open(find(), open_request(name, access, deny, owner));
}

Status NfsClient::close(const Opened& opened) {
    return status(opened.file, Close{.stateid = {0, opened.stateid.other}});
}

Lock NfsClient::lock_request(const Opened& opened, LockType type, std::uint64_t offset, std::uint64_t length,
                             std::string_view owner) const {
    return {.type = type,
            .offset = offset,
            .length = length,
            .new_owner = true,
            .stateid = opened.stateid,
            .owner = {session.client_id(), owner}};
}

NfsResult<std::string> NfsClient::read(const Handle& file, const Stateid& stateid) {
    TRY_LET(result, call(file, Read{stateid, 0, max_io_bytes}));
    return std::string(text_of(result.data.bytes));
}

Status NfsClient::write(const Handle& file, const Stateid& stateid, std::string_view data, std::uint64_t offset) {
    return status(file, Write{stateid, offset, Stability::unstable, {bytes_of(data)}});
}

void NfsClient::answer_callbacks_until(const std::function<bool()>& done) {
    const auto deadline = std::chrono::steady_clock::now() + client::Channel::default_timeout;
    while (!done()) {
        if (session.poll(std::chrono::milliseconds(1))) throw std::runtime_error("a reply came instead of a callback");
        if (session.is_broken() || std::chrono::steady_clock::now() > deadline) {
            throw std::runtime_error("no callback came");
        }
    }
}

Bytes NfsClient::take_callback(CallbackOp op) {
    answer_callbacks_until([this] { return !callbacks_.empty(); });
    current_callback_ = std::move(callbacks_.front());
    callbacks_.pop_front();
    if (current_callback_.op != op) {
        throw std::runtime_error(fmt::format("callback {} came instead", static_cast<int>(current_callback_.op)));
    }
    return current_callback_.arguments;
}

// A ping waits behind every earlier callback.
bool NfsClient::has_callback() {
    const auto answered = std::make_shared<std::atomic<bool>>(false);
    if (!server_.nfs().ping(session.client_id(), [answered](bool success) { *answered = success; })) {
        throw std::runtime_error("the server does not know this client");
    }
    answer_callbacks_until([&] { return answered->load(); });
    return !callbacks_.empty();
}

}  // namespace sluice::test
