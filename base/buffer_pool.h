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

    void reset();
    explicit operator bool() const { return pool_ != nullptr; }
    [[nodiscard]] MutableBytes bytes() const { return bytes_; }
    /// What the pool's registrar returned for this memory.
    [[nodiscard]] std::uint32_t key() const { return key_; }

private:
    friend class BufferPool;
    BufferPool* pool_ = nullptr;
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

    /// At least `size` bytes, or an empty Buffer if that would pass a limit.
    [[nodiscard]] Buffer take(std::size_t size);
    [[nodiscard]] std::size_t bytes_in_use() const;

private:
    friend class Buffer;
    struct Classes;
    std::unique_ptr<Classes> classes_;
};

}  // namespace sluice
