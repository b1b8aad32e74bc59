#include "base/pipe_pool.h"

#include <fcntl.h>

#include <array>

#include "base/transfer.h"

namespace sluice {

bool Pipe::fits(std::uint64_t offset, std::size_t size) {
    return offset % ::getpagesize() + size <= capacity;
}

Result<Pipe> Pipe::open() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_NONBLOCK | O_CLOEXEC) < 0) return fail_with_errno();
    Pipe pipe;
    pipe.outlet_.reset(ends[0]);
    pipe.inlet_.reset(ends[1]);
    if (::fcntl(pipe.inlet_.get(), F_SETPIPE_SZ, capacity) < 0) return fail_with_errno();
    return pipe;
}

Result<std::size_t> Pipe::fill(int file, std::uint64_t offset, std::size_t size) {
    auto position = static_cast<off_t>(offset);
    const long count = transfer(
        size, [&](std::size_t done) { return ::splice(file, &position, inlet_.get(), nullptr, size - done, 0); });
    if (count < 0) return fail_with_errno();
    return held_ = count;
}

Result<std::size_t> Pipe::drain(int socket) {
    const ssize_t count = ::splice(outlet_.get(), nullptr, socket, nullptr, held_, SPLICE_F_NONBLOCK);
    if (count < 0) return fail_with_errno();
    held_ -= count;
    return count;
}

PipePool::Loan PipePool::take() {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) {
        if (lent_ == max_pipes_) return {};
        Result<Pipe> fresh = Pipe::open();
        if (!fresh) return {};
        spare_.push_back(std::make_unique<Pipe>(std::move(*fresh)));
    }
    Loan loan(spare_.back().release(), {this});
    spare_.pop_back();
    ++lent_;
    return loan;
}

void PipePool::GiveBack::operator()(Pipe* pipe) const {
    std::unique_ptr<Pipe> returned(pipe);
    const std::lock_guard lock(pool->mutex_);
    --pool->lent_;
    // What one caller left in it must never reach the next.
    if (returned->held() == 0) pool->spare_.push_back(std::move(returned));
}

void PipePool::trim() {
    const std::lock_guard lock(mutex_);
    spare_.clear();
}

}  // namespace sluice
