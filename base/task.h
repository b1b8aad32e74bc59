#pragma once

#include <boost/intrusive/slist.hpp>

namespace sluice {

/// Whether the current thread may wait for a disk or a peer. A reactor may not.
enum class Blocking : bool { forbidden, allowed };

/// Work that is queued without allocating. Its owner keeps it alive, and out of any other queue, until it has run.
class Task : public boost::intrusive::slist_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
public:
    virtual ~Task() = default;
    virtual void run() = 0;

    /// The task is expected to finish without waiting, so others may queue behind it on one worker.
    bool brief = false;
};

/// Calls a member function of the object that holds it.
template <class Owner, void (Owner::*method)()>
class MemberTask final : public Task {
public:
    explicit MemberTask(Owner& owner) : owner_(owner) {}
    void run() override { (owner_.*method)(); }

private:
    Owner& owner_;
};

using TaskList = boost::intrusive::slist<Task, boost::intrusive::cache_last<true>>;

}  // namespace sluice
