#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "base/unique_fd.h"

namespace sluice {

/// Carries a file's pages to a socket without a copy. One thread at a time may use it.
class Pipe {
public:
    static constexpr std::size_t capacity = mebibyte;

    /// Whether that range of a file fits. A pipe counts pages, however little of them it holds.
    [[nodiscard]] static bool fits(std::uint64_t offset, std::size_t size);
    static Result<Pipe> open();

    /// Takes up to `size` bytes into an empty pipe, and stops early only at the file's end or an error. Blocks.
    Result<std::size_t> fill(int file, std::uint64_t offset, std::size_t size);
    /// Passes on what a non-blocking socket will take. The process must ignore SIGPIPE.
    Result<std::size_t> drain(int socket);
    [[nodiscard]] std::size_t held() const { return held_; }

private:
    UniqueFd outlet_;
    UniqueFd inlet_;
    std::size_t held_ = 0;
};

/// Any thread may call it. It must outlive its loans.
class PipePool {
public:
    struct GiveBack {
        PipePool* pool;
        void operator()(Pipe* pipe) const;
    };
    using Loan = std::unique_ptr<Pipe, GiveBack>;

    explicit PipePool(std::size_t max_pipes) : max_pipes_(max_pipes) {}

    /// An empty pipe, or null if there is none to be had.
    [[nodiscard]] Loan take();
    /// Closes those that are not lent.
    void trim();

private:
    const std::size_t max_pipes_;
    std::mutex mutex_;
    std::vector<std::unique_ptr<Pipe>> spare_;
    std::size_t lent_ = 0;
};

}  // namespace sluice
