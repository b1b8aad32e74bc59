#pragma once

#include <string>

#include "tests/fabric/scripted_peer.h"

/// Malformed messages and the answers that they require, for the in-memory fabric and for soft-RoCE alike.
namespace sluice::test {

inline constexpr std::uint32_t bad_xid = 77;

/// Procedure 0 of NFSv4. Any RPC server answers it, if only to say that it lacks the program.
inline Message null_call(std::uint32_t xid) {
    return xdr::encode(xid, 0U, 2U, 100003U, 4U, 0U, 0U, 0U, 0U, 0U);
}

struct BadMessage {
    enum class Answer { chunk_error, version_error, silence, disconnect };

    std::string name;
    Message bytes;
    Answer answer = Answer::chunk_error;

    /// Whether `received` is the required RDMA_ERROR, with any grant but 0.
    [[nodiscard]] bool is_answered_by(const Message& received) const {
        xdr::Decoder in(received);
        in.take(2 * xdr::unit);
        const auto grant = in.read<std::uint32_t>();
        return grant > 0 &&
               received == (answer == Answer::version_error ? xdr::encode(bad_xid, 2U, grant, 4U, 1U, 1U, 1U)
                                                            : xdr::encode(bad_xid, 1U, grant, 4U, 2U));
    }
};

inline std::vector<BadMessage> bad_messages() {
    using enum BadMessage::Answer;
    using rdma::Procedure;
    const rpc::Xid xid{bad_xid};
    const Message call = null_call(bad_xid);
    const auto words = [](auto... rest) { return xdr::encode(bad_xid, 1U, 8U, rest...); };
    const auto segment = [](std::uint32_t length) { return rdma::Segment{rdma::RemoteKey{0xBAD00BAD}, length, 4096}; };
    const auto with_reads = [&](decltype(rdma::Header::reads) reads, Procedure procedure = Procedure::message) {
        return framed({.xid = xid, .credits = 8, .procedure = procedure, .reads = std::move(reads)},
                      procedure == Procedure::message ? call : Message{});
    };
    const auto repeated = [&](int count, auto entry) {
        Message message = words(0U);
        for (int index = 1; index <= count; ++index) std::ranges::copy(entry(index), std::back_inserter(message));
        std::ranges::copy(xdr::encode(0U, 0U, 0U), std::back_inserter(message));
        std::ranges::copy(call, std::back_inserter(message));
        return message;
    };
    return {
        {"an unknown version", framed({.xid = xid, .version = 2}, call), version_error},
        {"RDMA_MSGP", words(2U, 0U, 0U, 0U, 0U, 0U)},
        {"RDMA_DONE", words(3U, 0U, 0U, 0U)},
        {"an unknown procedure", words(9U, 0U, 0U, 0U)},
        {"a list marker that is no boolean", words(0U, 2U, 0U, 0U)},
        {"a Read list that is cut short", words(0U, 1U, 40U, 5U)},
        {"a Write chunk with 4 billion segments", words(0U, 0U, 1U, 0xFFFFFFFFU, segment(4))},
        {"a Reply chunk that is cut short", words(0U, 0U, 0U, 1U, 2U, segment(4))},
        {"too many segments", repeated(33, [&](int) { return xdr::encode(1U, 40U, segment(4)); })},
        {"too many Read chunks", repeated(5, [&](int index) { return xdr::encode(1U, 4 * index, segment(4)); })},
        {"too many Write chunks", words(0U, 0U, 1U, 0U, 1U, 0U, 1U, 0U, 1U, 0U, 1U, 0U, 0U, 0U)},
        {"a segment that wraps around", with_reads({{40, {{rdma::RemoteKey{1}, 16, UINT64_MAX - 8}}}})},
        {"an unaligned position", with_reads({{38, {segment(4)}}})},
        {"a position past the end", with_reads({{44, {segment(4)}}})},
        {"overlapping Read chunks", with_reads({{16, {segment(9)}}, {24, {segment(4)}}})},
        {"Read chunks out of order", with_reads({{32, {segment(4)}}, {16, {segment(4)}}})},
        {"position zero in RDMA_MSG", with_reads({{0, {segment(40)}}})},
        {"RDMA_NOMSG without chunks", with_reads({}, Procedure::no_message)},
        {"RDMA_NOMSG without position zero", with_reads({{8, {segment(40)}}}, Procedure::no_message)},
        {"an empty position-zero chunk", with_reads({{0, {segment(0)}}}, Procedure::no_message)},
        {"a call of 2 MiB", with_reads({{40, {segment(2 * mebibyte)}}})},
        {"lengths whose sum wraps", with_reads({{40, {segment(0x80000000), segment(0x80000004)}}})},
        {"no RPC message", framed({.xid = xid})},
        {"two different XIDs", framed({.xid = xid}, null_call(bad_xid + 1))},
        {"neither call nor reply", framed({.xid = xid}, xdr::encode(bad_xid, 2U, 2U))},
        {"an empty Send", {}, silence},
        {"less than a header", words(0U, 0U), silence},
        {"a reply that matches no call", framed({.xid = xid}, xdr::encode(bad_xid, 1U, 0U, 0U, 0U, 0U)), silence},
        {"an RDMA_ERROR that matches no call", words(4U, 1U, 1U, 1U), silence},
        {"a Read chunk with a bad key", with_reads({{40, {segment(64)}}}), disconnect},
        {"a position-zero chunk with a bad key", with_reads({{0, {segment(64)}}}, Procedure::no_message), disconnect},
        {"a Send above the inline size", framed({.xid = xid}, Message(6000)), disconnect},
    };
}

}  // namespace sluice::test
