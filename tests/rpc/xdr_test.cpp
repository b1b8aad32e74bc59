#include <rpc/rpc.h>

#include <random>

#include "tests/support/catch.h"
#include "transport/rpc/header_codec.h"

namespace sluice {
namespace {

/// One of every kind of field.
struct Sample {
    std::int32_t small = 0;
    std::uint64_t large = 0;
    bool flag = false;
    std::array<std::byte, 5> fixed{};
    std::string text;
    std::optional<std::int64_t> maybe;
    xdr::List<std::uint32_t, 8> list;
    xdr::Bulk bulk;

    static void fields(auto& io, auto& self) {
        io(self.small, self.large, self.flag, self.fixed, self.text, self.maybe, self.list, self.bulk);
    }
};

Sample random_sample(std::mt19937_64& random) {
    static const std::string letters = "the quick brown fox jumps over the lazy dog";
    Sample sample{static_cast<std::int32_t>(random()), random(), random() % 2 == 0};
    sample.fixed.fill(static_cast<std::byte>(random()));
    sample.text = letters.substr(0, random() % letters.size());
    if (random() % 2 == 0) sample.maybe = static_cast<std::int64_t>(random());
    for (auto count = random() % 9; count > 0; --count) sample.list.push_back(random());
    sample.bulk.bytes = bytes_of(letters).first(random() % letters.size());
    return sample;
}

/// What libtirpc writes when `body` drives it.
std::vector<std::byte> tirpc_encode(auto&& body) {
    std::vector<std::byte> bytes(1024);
    XDR stream;
    xdrmem_create(&stream, reinterpret_cast<char*>(bytes.data()), bytes.size(), XDR_ENCODE);
    REQUIRE(body(&stream));
    bytes.resize(xdr_getpos(&stream));
    return bytes;
}

std::vector<std::byte> tirpc_encode_sample(Sample sample) {
    return tirpc_encode([&](XDR* stream) {
        bool_t flag = sample.flag ? TRUE : FALSE;
        char* text = sample.text.data();
        auto* maybe = reinterpret_cast<char*>(sample.maybe ? &*sample.maybe : nullptr);
        auto* list = reinterpret_cast<char*>(sample.list.data());
        u_int count = sample.list.size();
        char* bulk = const_cast<char*>(text_of(sample.bulk.bytes).data());
        u_int bulk_size = sample.bulk.bytes.size();
        const auto filter = [](auto* function) {
            return reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(function));
        };
        return xdr_int32_t(stream, &sample.small) && xdr_uint64_t(stream, &sample.large) && xdr_bool(stream, &flag) &&
               xdr_opaque(stream, reinterpret_cast<char*>(sample.fixed.data()), sample.fixed.size()) &&
               xdr_wrapstring(stream, &text) && xdr_pointer(stream, &maybe, 8, filter(xdr_int64_t)) &&
               xdr_array(stream, &list, &count, 8, 4, filter(xdr_uint32_t)) && xdr_bytes(stream, &bulk, &bulk_size, 99);
    });
}

TEST_CASE("XDR agrees with libtirpc, and refuses every truncation") {
    const unsigned seed = GENERATE(range(0, 100));
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    const Sample sample = random_sample(random);
    const std::vector<std::byte> expected = tirpc_encode_sample(sample);
    CHECK(xdr::encode(sample) == expected);
    CHECK(xdr::encode(xdr::decode<Sample>(expected).value()) == expected);

    for (std::size_t size = 0; size < expected.size(); ++size) {
        std::vector<std::byte> room(size);
        xdr::Encoder encoder(room);
        encoder(sample);
        REQUIRE_FALSE((encoder.ok() || xdr::decode<Sample>(Bytes(expected).first(size))));
    }
}

TEST_CASE("XDR refuses what its types do not allow, and believes no length") {
    CHECK_FALSE(xdr::decode<bool>(xdr::encode(2U)));
    CHECK_FALSE(xdr::decode<std::uint32_t>(xdr::encode(1U, 2U)));
    CHECK_FALSE(xdr::decode<xdr::List<std::uint32_t, 1>>(xdr::encode(2U, 7U, 7U)));
    CHECK_FALSE(xdr::decode<std::vector<std::uint64_t>>(xdr::encode(UINT32_MAX, 7U, 7U)));
    CHECK_FALSE(xdr::decode<std::string>(xdr::encode(UINT32_MAX, 7U)));
}

TEST_CASE("padding never shows what was in the buffer before") {
    std::vector<std::byte> room(24, std::byte{0xff});
    xdr::Encoder encoder(room);
    encoder(std::string_view("a"));
    encoder.begin_bulk(9)[0] = std::byte{'b'};
    encoder.end_bulk(1);
    CHECK(text_of(encoder.written()) == std::string_view("\0\0\0\1a\0\0\0\0\0\0\1b\0\0\0", 16));
    REQUIRE(encoder.bulk_extents().size() == 1);
    CHECK(encoder.bulk_extents()[0].position == 12);
    encoder.rewind(8);
    CHECK(encoder.bulk_extents().empty());
}

TEST_CASE("a call header agrees with libtirpc") {
    std::string machine = "client";
    std::array<gid_t, 2> groups{4, 27};
    authunix_parms identity{9, machine.data(), 1000, 100, groups.size(), groups.data()};
    auto body = tirpc_encode([&](XDR* stream) { return xdr_authunix_parms(stream, &identity); });
    rpc_msg call{.rm_xid = 77, .rm_direction = CALL};
    call.rm_call = {2, 100003, 4, 1, {AUTH_SYS, reinterpret_cast<char*>(body.data()), static_cast<u_int>(body.size())}};
    const auto expected = tirpc_encode([&](XDR* stream) { return xdr_callmsg(stream, &call); });

    xdr::Decoder decoder(expected);
    rpc::CallHeader header;
    REQUIRE(rpc::decode_call(decoder, header));
    CHECK(decoder.rest().empty());
    CHECK(header.credential.sys.machine == machine);
    CHECK(header.credential.sys.uid == 1000);
    CHECK(header.credential.sys.groups.back() == 27);

    std::array<std::byte, 256> room{};
    xdr::Encoder encoder(room);
    rpc::encode_call(encoder, header);
    CHECK(same_bytes(encoder.written(), expected));
}

}  // namespace
}  // namespace sluice
