#include "nfs4/fs/janitor.h"

#include <csignal>

namespace sluice::nfs4::fs {

std::thread start_deaf_thread(std::function<void()> body) {
    sigset_t all;
    sigset_t before;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread thread(std::move(body));
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return thread;
}

Janitor::Janitor() {
    while (threads_.size() < thread_count) threads_.push_back(start_deaf_thread([this] { work(); }));
}

Janitor::~Janitor() {
    drain();
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    posted_.notify_all();
    for (std::thread& thread : threads_) thread.join();
}

void Janitor::post(std::function<void()> job) {
    {
        const std::lock_guard lock(mutex_);
        jobs_.push_back(std::move(job));
    }
    posted_.notify_one();
}

void Janitor::drain() {
    std::unique_lock lock(mutex_);
    drained_.wait(lock, [&] { return jobs_.empty() && running_ == 0; });
}

void Janitor::work() {
    ::pthread_setname_np(::pthread_self(), "fs-janitor");
    std::unique_lock lock(mutex_);
    for (;;) {
        posted_.wait(lock, [&] { return stopping_ || !jobs_.empty(); });
        if (jobs_.empty()) return;
        std::function<void()> job = std::move(jobs_.front());
        jobs_.pop_front();
        ++running_;
        lock.unlock();
        job();
        job = nullptr;
        lock.lock();
        if (--running_ == 0 && jobs_.empty()) drained_.notify_all();
    }
}

}  // namespace sluice::nfs4::fs
