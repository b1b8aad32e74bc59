#pragma once

#include <string>

#include "transport/xdr/wire.h"

namespace sluice::xdr {

/// Writes XDR into a buffer. Running out of room sticks, so callers check ok() once at the end. Growth moves the
/// message: keep positions, not pointers.
class Encoder {
public:
    /// Supplies a larger buffer when one is full.
    class Storage {
    public:
        virtual ~Storage() = default;
        /// At least `needed` bytes that start with a copy of `written`, or nothing, leaving the old buffer in place.
        virtual MutableBytes grow(Bytes written, std::size_t needed) = 0;
    };

    /// Where the bytes of a Bulk item lie in the message, without their length word and padding.
    struct Extent {
        std::uint32_t position;
        std::uint32_t size;
    };
    using Extents = List<Extent, 16>;

    Encoder() = default;
    explicit Encoder(MutableBytes buffer, Storage* storage = nullptr) : buffer_(buffer), storage_(storage) {}

    template <class... T>
    void operator()(const T&... values) {
        (put(values), ...);
    }

    void require(bool valid) { ok_ = ok_ && valid; }

    [[nodiscard]] bool ok() const { return ok_; }
    [[nodiscard]] std::size_t position() const { return size_; }
    [[nodiscard]] MutableBytes written() const { return buffer_.first(size_); }
    [[nodiscard]] const Extents& bulk_extents() const { return bulk_; }

    /// Appends bytes that are already XDR, or a fixed-length opaque, and pads them.
    void append(Bytes bytes) {
        std::byte* target = claim(padded(bytes.size()));
        if (target == nullptr || bytes.empty()) return;
        std::memset(target + padded(bytes.size()) - unit, 0, unit);
        std::memcpy(target, bytes.data(), bytes.size());
    }

    /// Overwrites what was written at `position`, if it was.
    template <class T>
    void patch(std::size_t position, const T& value) {
        if (position < size_) Encoder(written().subspan(position))(value);
    }

    /// Drops everything from `position` on, and the failure to write it.
    void rewind(std::size_t position) {
        size_ = std::min(size_, position);
        ok_ = true;
        while (!bulk_.empty() && bulk_.back().position > size_) bulk_.pop_back();
    }

    /// Writes what `body` writes as a variable-length opaque.
    void opaque(auto&& body) {
        const std::size_t length_at = size_;
        put(std::uint32_t{0});
        body();
        patch(length_at, static_cast<std::uint32_t>(size_ - length_at - unit));
    }

    /// Room for a Bulk item of up to `most` bytes, to be filled in place and then passed to end_bulk().
    [[nodiscard]] MutableBytes begin_bulk(std::size_t most) {
        if (!has_room(unit + padded(most))) return {};
        return buffer_.subspan(size_ + unit, most);
    }

    enum class Placement { direct, with_message };

    void end_bulk(std::size_t size, Placement placement = Placement::direct) {
        put(static_cast<std::uint32_t>(size));
        const std::size_t start = size_;
        std::byte* data = claim(padded(size));
        if (data == nullptr) return;
        std::memset(data + size, 0, padded(size) - size);
        // Items beyond the list's length simply travel with the message.
        if (placement == Placement::direct && bulk_.size() < bulk_.capacity()) {
            bulk_.push_back({static_cast<std::uint32_t>(start), static_cast<std::uint32_t>(size)});
        }
    }

private:
    bool has_room(std::size_t size) { return ok_ && (size <= buffer_.size() - size_ || grow(size)); }
    bool grow(std::size_t extra);

    std::byte* claim(std::size_t size) {
        if (!has_room(size)) return nullptr;
        size_ += size;
        return buffer_.data() + size_ - size;
    }

    template <Scalar T>
    void put(T value) {
        const auto word = boost::endian::native_to_big(static_cast<WordOf<T>>(value));
        if (std::byte* target = claim(sizeof word)) std::memcpy(target, &word, sizeof word);
    }

    template <std::same_as<bool> T>
    void put(T value) {
        put(static_cast<std::uint32_t>(value));
    }

    template <std::size_t size>
    void put(const std::array<std::byte, size>& value) {
        append(value);
    }

    void put(Bytes value) {
        put(static_cast<std::uint32_t>(value.size()));
        append(value);
    }

    void put(std::string_view value) { put(bytes_of(value)); }

    void put(const Bulk& value) {
        const MutableBytes target = begin_bulk(value.bytes.size());
        if (ok_) std::copy(value.bytes.begin(), value.bytes.end(), target.begin());
        end_bulk(value.bytes.size());
    }

    template <class T>
    void put(const std::optional<T>& value) {
        put(value.has_value());
        if (value) put(*value);
    }

    template <class T, std::size_t most>
    void put(const List<T, most>& list) {
        put_items(list);
    }

    template <class T>
    void put(const std::vector<T>& list) {
        put_items(list);
    }

    template <class T>
    requires requires(Encoder& io, const T& value) { T::fields(io, value); }
    void put(const T& value) { T::fields(*this, value); }

    void put_items(const auto& list) {
        put(static_cast<std::uint32_t>(list.size()));
        for (const auto& item : list) put(item);
    }

    MutableBytes buffer_;
    std::size_t size_ = 0;
    Storage* storage_ = nullptr;
    bool ok_ = true;
    Extents bulk_;
};

/// Grows on the heap, for messages off the data path.
class HeapStorage final : public Encoder::Storage {
public:
    MutableBytes grow(Bytes written, std::size_t needed) override;

private:
    std::vector<std::byte> bytes_;
};

template <class... T>
[[nodiscard]] std::vector<std::byte> encode(const T&... values) {
    HeapStorage storage;
    Encoder encoder({}, &storage);
    encoder(values...);
    return {encoder.written().begin(), encoder.written().end()};
}

}  // namespace sluice::xdr
