#pragma once

#include <deque>

#include "nfs4/client/session.h"
#include "tests/support/nfs_server.h"

namespace sluice::test {

/// A file handle, which also serves as the PUTFH of itself.
struct Handle {
    static constexpr auto op = nfs4::Op::putfh;
    using Response = nfs4::Nothing;

    Handle() = default;
    Handle(Bytes view) : bytes(view.begin(), view.end()) {}
    static void fields(auto& io, auto& self) { io(Bytes(self.bytes)); }
    friend bool operator==(const Handle&, const Handle&) = default;

    std::vector<std::byte> bytes;
};

/// Attribute values, to be given in the order of their numbers.
struct Values {
    template <class... T>
    Values(nfs4::Bitmap which, const T&... values) : mask(which), bytes(xdr::encode(values...)) {}
    operator nfs4::Attributes() const { return {mask, bytes}; }

    nfs4::Bitmap mask;
    std::vector<std::byte> bytes;
};

template <class T>
[[nodiscard]] nfs4::Status status_of(const nfs4::NfsResult<T>& result) {
    return result ? nfs4::Status::ok : result.error().status;
}

[[noreturn]] void throw_status(nfs4::Status status, const char* file, int line);

template <class T>
T must(nfs4::NfsResult<T> result, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    if (!result) throw_status(result.error().status, file, line);
    if constexpr (!std::is_void_v<T>) return *std::move(result);
}

struct Opened {
    Handle file;
    nfs4::Stateid stateid;
    nfs4::OpenDelegation delegation;
};

/// A client of an NfsServer, with a back channel that keeps what it is sent. Paths start at the export "data".
class NfsClient {
public:
    explicit NfsClient(NfsServer& server, nfs4::client::SessionOptions options = {}, std::uint32_t minor_version = 2);
    NfsClient(const NfsClient&) = delete;

    template <class... Operation>
    auto call(const Operation&... operations) {
        return session.call(operations...);
    }

    template <class... Operation>
    nfs4::Status status(const Operation&... operations) {
        return session.run(operations...).status();
    }

    /// Sends a call that the server will hold, and returns once the server has seen it. finish() gives its results.
    template <class... Operation>
    void start(const Operation&... operations) {
        must(session.send(0, operations...));
        wait_until_seen();
    }
    nfs4::client::Results finish();

    template <class T>
    T attribute(const Handle& file, nfs4::Attribute which) {
        return xdr::decode<T>(must(call(file, nfs4::GetAttr{{which}})).values).value();
    }

    void renew() { must(call(nfs4::PutRootFh{})); }
    void act_as(std::uint32_t id) { session.channel().act_as(id, id); }
    [[nodiscard]] Handle find(std::string_view path = {});
    [[nodiscard]] Handle find_export(std::string_view name);

    /// It wants no delegation unless `access` names one.
    [[nodiscard]] nfs4::Open open_request(std::string_view name, std::uint32_t access = nfs4::share::both,
                                          std::uint32_t deny = 0, std::string_view owner = "owner") const;
    nfs4::NfsResult<Opened> open(const Handle& base, const nfs4::Open& request);
    nfs4::NfsResult<Opened> open(std::string_view name, std::uint32_t access = nfs4::share::both,
                                 std::uint32_t deny = 0, std::string_view owner = "owner");
    nfs4::Status close(const Opened& opened);
    /// A first lock of `owner` under this open.
    [[nodiscard]] nfs4::Lock lock_request(const Opened& opened, nfs4::LockType type, std::uint64_t offset,
                                          std::uint64_t length, std::string_view owner = "locker") const;
    /// From the start of the file.
    nfs4::NfsResult<std::string> read(const Handle& file, const nfs4::Stateid& stateid = nfs4::anonymous_stateid);
    nfs4::Status write(const Handle& file, const nfs4::Stateid& stateid, std::string_view data,
                       std::uint64_t offset = 0);

    /// Waits for the next callback, which must be of this kind. Its views last until the next.
    template <class Callback>
    Callback next_callback() {
        return xdr::decode<Callback>(take_callback(Callback::op)).value();
    }
    /// Whether any callback is unread once the server has sent all that it has queued.
    [[nodiscard]] bool has_callback();

    /// How callbacks are answered.
    nfs4::Status callback_status = nfs4::Status::ok;
    std::vector<std::byte> callback_result;

private:
    struct Received {
        nfs4::CallbackOp op;
        std::vector<std::byte> arguments;
    };

    nfs4::client::SessionOptions with_back_channel(nfs4::client::SessionOptions options);
    Bytes take_callback(nfs4::CallbackOp op);
    void answer_callbacks_until(const std::function<bool()>& done);
    void wait_until_seen();

    NfsServer& server_;
    std::deque<Received> callbacks_;
    Received current_callback_;

public:
    nfs4::client::Session session;
};

}  // namespace sluice::test
