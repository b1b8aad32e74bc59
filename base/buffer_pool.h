#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "base/bytes.h"
#include "base/result.h"

namespace sluice {

class BufferPool;

/// A piece of a pool's memory, which returns to the pool when dropped. It holds whatever its last user left.
class Buffer {
public:
    Buffer() = default;
    Buffer(Buffer&& other) noexcept { *this = std::move(other); }
    Buffer& operator=(Buffer&& other) noexcept;
    ~Buffer() { reset(); }

    void reset() {
        if (pool_ != nullptr) give_back();
    }
    explicit operator bool() const { return pool_ != nullptr; }
    [[nodiscard]] MutableBytes bytes() const { return bytes_; }
    /// What the pool's registrar returned for this memory.
    [[nodiscard]] std::uint32_t key() const { return key_; }

private:
    friend class BufferPool;
    struct Slab;
    void give_back();

    BufferPool* pool_ = nullptr;
    Slab* slab_ = nullptr;
    MutableBytes bytes_;
    std::uint32_t key_ = 0;
};

/// Buffers in a few size classes, cut from slabs that are registered once. Any thread may take and drop them; the
/// pool outlives them all.
class BufferPool {
public:
    /// Makes slabs known to a device.
    class Registrar {
    public:
        virtual ~Registrar() = default;
        virtual Result<std::uint32_t> add(MutableBytes slab) = 0;
        virtual void remove(MutableBytes slab) = 0;
    };

    /// 1 MiB of data and room for the headers around it.
    static constexpr std::size_t max_buffer_bytes = mebibyte + 16 * kibibyte;

    explicit BufferPool(std::size_t limit_bytes, Registrar* registrar = nullptr);
    ~BufferPool();

    /// At least `size` bytes, or an empty Buffer if that would pass a limit. The last eighth of the pool is kept for
    /// buffers of a few KiB, so that bulk data cannot shut out small calls.
    [[nodiscard]] Buffer take(std::size_t size);
    /// Returns to the system the slabs that nobody has used since the last call. Call it every few seconds.
    void trim();
    [[nodiscard]] std::size_t bytes_in_use() const;
    /// The size of all slabs.
    [[nodiscard]] std::size_t bytes_reserved() const;

private:
    friend class Buffer;
    struct Classes;
    std::unique_ptr<Classes> classes_;
};

}  // namespace sluice
