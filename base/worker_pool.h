#pragma once

#include <functional>
#include <memory>

#include "base/task.h"

namespace sluice {

/// Threads that may block. Any thread may submit.
class WorkerPool {
public:
    explicit WorkerPool(unsigned threads);
    /// Finishes what is queued.
    ~WorkerPool();

    /// Takes every task of `batch` for the price of one wake-up.
    void submit(TaskList& batch);
    void submit(std::function<void()> function);

private:
    struct Shared;
    std::unique_ptr<Shared> shared_;
};

}  // namespace sluice
