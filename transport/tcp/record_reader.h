#pragma once

#include <array>

#include "base/buffer_pool.h"

namespace sluice::tcp {

/// Record marking (RFC 5531 11): each fragment starts with its length, and the top bit ends the record.
inline constexpr std::size_t mark_bytes = 4;
inline constexpr std::uint32_t last_fragment = 0x80000000;

/// Cuts a byte stream into records. Small ones arrive many to a read and are copied out; a large one is read straight
/// into its own buffer. Between records it holds no memory.
class RecordReader {
public:
    struct Record {
        Buffer buffer;
        Bytes bytes;
    };

    enum class Stop { needs_data, needs_memory, too_large, end_of_stream, broken };

    static constexpr std::size_t max_record_bytes = BufferPool::max_buffer_bytes;

    explicit RecordReader(BufferPool& buffers) : buffers_(buffers) {}

    /// The next record among the bytes already read.
    [[nodiscard]] Result<Record, Stop> next();
    /// Reads once without waiting, and returns how much came. Only after next() has asked for data.
    [[nodiscard]] Result<std::size_t, Stop> read_from(int socket);

    [[nodiscard]] bool has_unread() const { return !unread_.empty(); }
    [[nodiscard]] bool mid_record() const { return mid_record_; }
    /// Of the record that is half received.
    [[nodiscard]] std::size_t buffer_bytes() const { return record_.bytes().size(); }
    /// The rest of the fragment fits the memory that it has.
    [[nodiscard]] bool can_finish() const {
        return fragment_left_ > 0 && record_bytes_ + fragment_left_ <= buffer_bytes();
    }

private:
    [[nodiscard]] Result<Record, Stop> assemble();
    [[nodiscard]] Result<void, Stop> read_mark();
    [[nodiscard]] bool make_room(std::size_t extra);
    void move_unread(MutableBytes target);

    BufferPool& buffers_;
    Buffer staging_;
    Bytes unread_;

    std::array<std::byte, mark_bytes> mark_{};
    std::size_t mark_filled_ = 0;
    std::size_t fragment_left_ = 0;
    bool in_last_fragment_ = false;
    bool mid_record_ = false;

    Buffer record_;
    std::size_t record_bytes_ = 0;
    std::size_t previous_record_bytes_ = 0;
};

}  // namespace sluice::tcp
