#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace sluice::nfs4::fs {

/// Starts a thread that takes no signal, whatever the program does with them.
std::thread start_deaf_thread(std::function<void()> body);

/// Does what a destructor must not wait for. Closing a descriptor, above all, can flush a file or free its blocks.
/// Each job stands for a descriptor, or is one of two for an open file. Any thread may post, and so may a job.
class Janitor {
public:
    Janitor();
    /// Finishes every job.
    ~Janitor();

    void post(std::function<void()> job);
    /// Returns once no job is left.
    void drain();

private:
    /// More than one, so that freeing a huge file does not hold up the end of a lease.
    static constexpr unsigned thread_count = 2;

    void work();

    std::mutex mutex_;
    std::condition_variable posted_;
    std::condition_variable drained_;
    std::deque<std::function<void()>> jobs_;
    unsigned running_ = 0;
    bool stopping_ = false;
    std::vector<std::thread> threads_;
};

}  // namespace sluice::nfs4::fs
