#pragma once

#include "nfs4/proto/attributes.h"

/// A file's bytes (RFC 8881 18.3, 18.22, 18.32; RFC 7862 15).
namespace sluice::nfs4 {

struct ReadResult {
    bool eof = false;
    xdr::Bulk data;
    static void fields(auto& io, auto& self) { io(self.eof, self.data); }
};

struct Read {
    static constexpr auto op = Op::read;
    using Response = ReadResult;
    Stateid stateid;
    std::uint64_t offset = 0;
    std::uint32_t count = 0;
    static void fields(auto& io, auto& self) { io(self.stateid, self.offset, self.count); }
};

struct WriteResult {
    std::uint32_t count = 0;
    Stability committed{};
    Verifier verifier{};
    static void fields(auto& io, auto& self) { io(self.count, self.committed, self.verifier); }
};

struct Write {
    static constexpr auto op = Op::write;
    using Response = WriteResult;
    Stateid stateid;
    std::uint64_t offset = 0;
    Stability stability{};
    xdr::Bulk data;
    static void fields(auto& io, auto& self) { io(self.stateid, self.offset, self.stability, self.data); }
};

struct Commit {
    static constexpr auto op = Op::commit;
    using Response = Verifier;
    std::uint64_t offset = 0;
    std::uint32_t count = 0;
    static void fields(auto& io, auto& self) { io(self.offset, self.count); }
};

enum class Content : std::uint32_t { data, hole };

struct ReadPlusSegment {
    Content content{};
    std::uint64_t offset = 0;
    Bytes data;
    std::uint64_t hole_bytes = 0;

    static void fields(auto& io, auto& self) {
        io(self.content, self.offset);
        if (self.content == Content::data) {
            io(self.data);
        } else {
            io(self.hole_bytes);
        }
    }
};

struct ReadPlusResult {
    bool eof = false;
    std::vector<ReadPlusSegment> segments;
    static void fields(auto& io, auto& self) { io(self.eof, self.segments); }
};

struct ReadPlus {
    static constexpr auto op = Op::read_plus;
    using Response = ReadPlusResult;
    Stateid stateid;
    std::uint64_t offset = 0;
    std::uint32_t count = 0;
    static void fields(auto& io, auto& self) { io(self.stateid, self.offset, self.count); }
};

struct SeekResult {
    bool eof = false;
    std::uint64_t offset = 0;
    static void fields(auto& io, auto& self) { io(self.eof, self.offset); }
};

struct Seek {
    static constexpr auto op = Op::seek;
    using Response = SeekResult;
    Stateid stateid;
    std::uint64_t offset = 0;
    Content content{};
    static void fields(auto& io, auto& self) { io(self.stateid, self.offset, self.content); }
};

struct Allocate {
    static constexpr auto op = Op::allocate;
    using Response = Nothing;
    Stateid stateid;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    static void fields(auto& io, auto& self) { io(self.stateid, self.offset, self.length); }
};

struct Deallocate {
    static constexpr auto op = Op::deallocate;
    using Response = Nothing;
    Stateid stateid;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    static void fields(auto& io, auto& self) { io(self.stateid, self.offset, self.length); }
};

struct IoAdvise {
    static constexpr auto op = Op::io_advise;
    using Response = Bitmap;
    enum class Hint { normal, sequential, backwards, random, will_need, may_need, dont_need };

    Stateid stateid;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    Bitmap hints;
    static void fields(auto& io, auto& self) { io(self.stateid, self.offset, self.length, self.hints); }
};

struct Clone {
    static constexpr auto op = Op::clone;
    using Response = Nothing;
    Stateid source;
    Stateid target;
    std::uint64_t source_offset = 0;
    std::uint64_t target_offset = 0;
    std::uint64_t length = 0;
    static void fields(auto& io, auto& self) {
        io(self.source, self.target, self.source_offset, self.target_offset, self.length);
    }
};

/// write_response4
struct CopyProgress {
    std::optional<Stateid> job;
    std::uint64_t count = 0;
    Stability committed{};
    Verifier verifier{};
    static void fields(auto& io, auto& self) { io(self.job, self.count, self.committed, self.verifier); }
};

struct CopyResult {
    CopyProgress progress;
    bool consecutive = false;
    bool synchronous = false;
    static void fields(auto& io, auto& self) { io(self.progress, self.consecutive, self.synchronous); }
};

/// Copies between servers are refused, so of their list only the length is read.
struct Copy {
    static constexpr auto op = Op::copy;
    using Response = CopyResult;
    Stateid source;
    Stateid target;
    std::uint64_t source_offset = 0;
    std::uint64_t target_offset = 0;
    std::uint64_t length = 0;
    bool consecutive = false;
    bool synchronous = false;
    std::uint32_t source_servers = 0;
    static void fields(auto& io, auto& self) {
        io(self.source, self.target, self.source_offset, self.target_offset, self.length, self.consecutive,
           self.synchronous, self.source_servers);
    }
};

struct OffloadStatusResult {
    std::uint64_t count = 0;
    std::optional<Status> finished;
    static void fields(auto& io, auto& self) { io(self.count, self.finished); }
};

struct OffloadStatus {
    static constexpr auto op = Op::offload_status;
    using Response = OffloadStatusResult;
    Stateid job;
    static void fields(auto& io, auto& self) { io(self.job); }
};

struct OffloadCancel {
    static constexpr auto op = Op::offload_cancel;
    using Response = Nothing;
    Stateid job;
    static void fields(auto& io, auto& self) { io(self.job); }
};

}  // namespace sluice::nfs4
