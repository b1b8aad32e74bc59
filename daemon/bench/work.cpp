#include "daemon/bench/work.h"

#include <fmt/core.h>

#include <boost/circular_buffer.hpp>

namespace sluice::bench {
namespace {

using namespace nfs4;
using client::Compound;

void verify(bool correct, std::string_view fault) {
    if (!correct) throw std::runtime_error(fmt::format("wrong answer: {}", fault));
}

class GetAttributes final : public Work {
public:
    using Work::Work;

    void add_call(Lane& lane, Compound& call) override { call.add(PutFh{file_of(lane).handle}, usual_attributes); }

    bool read_results(Lane& lane, Results& results) override {
        verify(Facts::of(must(results.read<PutFh, GetAttr>(), "GETATTR")) == file_of(lane).facts, "other attributes");
        return true;
    }
};

class LookUp final : public Work {
public:
    using Work::Work;

    void add_call(Lane& lane, Compound& call) override {
        call.add(PutFh{folder.handle()}, Lookup{file_of(lane).name}, GetFh{}, usual_attributes);
    }

    bool read_results(Lane& lane, Results& results) override {
        verify(same_bytes(must(results.read<PutFh, Lookup, GetFh>(), "LOOKUP"), file_of(lane).handle),
               "another handle");
        verify(Facts::of(must(results.read<GetAttr>(), "GETATTR")) == file_of(lane).facts, "other attributes");
        return true;
    }
};

class OpenAndClose final : public Work {
public:
    using Work::Work;

    void add_call(Lane& lane, Compound& call) override {
        if (lane.step == 0) {
            call.add(PutFh{folder.handle()}, open_by_name(session, lane.name, file_of(lane).name), GetFh{},
                     usual_attributes);
        } else {
            call.add(PutFh{file_of(lane).handle}, Close{.stateid = lane.stateid});
        }
    }

    bool read_results(Lane& lane, Results& results) override {
        if (lane.step == 0) {
            lane.stateid = must(results.read<PutFh, Open>(), "OPEN").stateid;
            verify(same_bytes(must(results.read<GetFh>(), "GETFH"), file_of(lane).handle), "another handle");
            return false;
        }
        must(results.read<PutFh, Close>(), "CLOSE");
        return true;
    }
};

class CreateAndRemove final : public Work {
public:
    using Work::Work;

    void add_call(Lane& lane, Compound& call) override {
        if (lane.step == 0) {
            call.add(PutFh{folder.handle()}, create_by_name(session, lane.name, lane.name), GetFh{}, usual_attributes);
        } else if (lane.step == 1) {
            call.add(PutFh{lane.handle}, Close{.stateid = lane.stateid});
        } else {
            call.add(PutFh{folder.handle()}, Remove{lane.name});
        }
    }

    bool read_results(Lane& lane, Results& results) override {
        if (lane.step == 0) {
            lane.stateid = must(results.read<PutFh, Open>(), "OPEN").stateid;
            const Bytes handle = must(results.read<GetFh>(), "GETFH");
            lane.handle.assign(handle.begin(), handle.end());
        } else if (lane.step == 1) {
            must(results.read<PutFh, Close>(), "CLOSE");
        } else {
            must(results.read<PutFh, Remove>(), "REMOVE");
        }
        return lane.step == 2;
    }
};

class List final : public Work {
public:
    using Work::Work;

    void add_call(Lane& lane, Compound& call) override {
        if (lane.step == 0) {
            lane.offset = lane.entries = 0;
            lane.verifier = {};
        }
        call.add(PutFh{folder.handle()}, ReadDir{lane.offset, lane.verifier, page_bytes, page_bytes,
                                                 usual_attributes.wanted | Bitmap{Attribute::filehandle}});
    }

    bool read_results(Lane& lane, Results& results) override {
        lane.verifier = must(results.read<PutFh, ReadDir>(), "READDIR");
        const auto count = [&](const DirectoryEntry& entry) {
            lane.offset = entry.cookie;
            ++lane.entries;
        };
        const bool ended = must(results.read_entries(count), "READDIR");
        verify(ended ? lane.entries == plan.files : lane.entries <= plan.files, "another number of entries");
        return ended;
    }

private:
    static constexpr std::uint32_t page_bytes = 64 * kibibyte;
};

/// Work on files that stay open for the whole run.
class OnOpenFiles : public Work {
public:
    /// Beyond this many in all, I/O uses the anonymous stateid: servers limit opens.
    static constexpr std::uint64_t max_opens = 4096;

    OnOpenFiles(const Context& context, bool needs_opens) : Work(context) {
        if (needs_opens || std::uint64_t{plan.files} * plan.connections <= max_opens) opens_.resize(plan.files);
        pipeline(
            session, opens_.size(),
            [&](std::uint64_t index, Compound& call) {
                const std::string& name = folder.files()[index].name;
                call.add(PutFh{folder.handle()}, open_by_name(session, name, name));
            },
            [&](std::uint64_t index, Results& results) {
                opens_[index] = must(results.read<PutFh, Open>(), "OPEN").stateid;
            });
    }

    void finish() override {
        pipeline(
            session, opens_.size(),
            [&](std::uint64_t index, Compound& call) {
                call.add(PutFh{folder.files()[index].handle}, Close{.stateid = opens_[index]});
            },
            [](std::uint64_t /*index*/, Results& results) { must(results.read<PutFh, Close>(), "CLOSE"); });
    }

protected:
    [[nodiscard]] const Stateid& stateid_for(std::uint32_t file) const {
        return opens_.empty() ? anonymous_stateid : opens_[file];
    }

    void add_read(std::uint32_t file, std::uint64_t offset, Compound& call) const {
        call.add(PutFh{folder.files()[file].handle}, Read{stateid_for(file), offset, plan.io_bytes});
    }

    void check_read(std::uint32_t file, std::uint64_t offset, const Pattern& pattern, Results& results) const {
        const Bytes data = must(results.read<PutFh, Read>(), "READ").data.bytes;
        verify(data.size() == plan.io_bytes, "a short READ; is --size above the server's limit?");
        verify(pattern.matches(file, offset, data), "READ gave other bytes than were written");
    }

private:
    std::vector<Stateid> opens_;
};

class ReadData final : public OnOpenFiles {
public:
    explicit ReadData(const Context& context) : OnOpenFiles(context, false) {}

    void add_call(Lane& lane, Compound& call) override { add_read(lane.file, lane.offset, call); }

    bool read_results(Lane& lane, Results& results) override {
        check_read(lane.file, lane.offset, folder.pattern(), results);
        return true;
    }
};

enum class Durability { unstable, file_sync, commit };

class WriteData final : public OnOpenFiles {
public:
    WriteData(const Context& context, Durability durability)
        : OnOpenFiles(context, false),
          stability_(durability == Durability::file_sync ? Stability::file_sync : Stability::unstable),
          commits_(durability == Durability::commit),
          latest_(std::max<std::size_t>(1, checked_bytes / plan.connections / std::max(plan.io_bytes, 4096U))) {}

    void add_call(Lane& lane, Compound& call) override {
        const PutFh put{file_of(lane).handle};
        if (lane.step == 0) {
            const Bytes data = pattern().at(lane.file, lane.offset, plan.io_bytes);
            call.add(put, Write{stateid_for(lane.file), lane.offset, stability_, {data}});
        } else {
            call.add(put, Commit{lane.offset, plan.io_bytes});
        }
    }

    bool read_results(Lane& lane, Results& results) override {
        if (lane.step > 0) {
            verify(must(results.read<PutFh, Commit>(), "COMMIT") == lane.verifier, "the write verifier changed");
            return true;
        }
        const WriteResult written = must(results.read<PutFh, Write>(), "WRITE");
        verify(written.count == plan.io_bytes, "a short WRITE; is --size above the server's limit?");
        verify(written.committed >= stability_, "a WRITE is less stable than was asked");
        lane.verifier = written.verifier;
        latest_.push_back({lane.file, lane.offset});
        return !commits_;
    }

    void finish() override {
        pipeline(
            session, latest_.size(),
            [&](std::uint64_t index, Compound& call) { add_read(latest_[index].file, latest_[index].offset, call); },
            [&](std::uint64_t index, Results& results) {
                check_read(latest_[index].file, latest_[index].offset, pattern(), results);
            });
        OnOpenFiles::finish();
    }

private:
    struct Place {
        std::uint32_t file;
        std::uint64_t offset;
    };

    static constexpr std::size_t checked_bytes = 4 * mebibyte;

    // New in each run, so that a lost WRITE shows, and the same for all connections, whose writes may overlap.
    static const Pattern& pattern() {
        static const Pattern fresh(std::random_device{}());
        return fresh;
    }

    Stability stability_;
    bool commits_;
    boost::circular_buffer<Place> latest_;
};

/// Each lane has a byte of its own, so no lock is denied.
class LockAndUnlock final : public OnOpenFiles {
public:
    explicit LockAndUnlock(const Context& context) : OnOpenFiles(context, true) {}

    void add_call(Lane& lane, Compound& call) override {
        call.add(PutFh{file_of(lane).handle});
        if (lane.step == 0) {
            call.add(Lock{.type = LockType::write,
                          .offset = lane.number,
                          .length = 1,
                          .new_owner = true,
                          .stateid = stateid_for(lane.file),
                          .owner = {session.client_id(), lane.name}});
        } else if (lane.step == 1) {
            call.add(Unlock{.type = LockType::write, .stateid = lane.stateid, .offset = lane.number, .length = 1});
        } else {
            call.add(FreeStateid{lane.stateid});
        }
    }

    bool read_results(Lane& lane, Results& results) override {
        if (lane.step == 0) {
            lane.stateid = must(results.read<PutFh, Lock>(), "LOCK");
        } else if (lane.step == 1) {
            lane.stateid = must(results.read<PutFh, Unlock>(), "LOCKU");
        } else {
            must(results.read<PutFh, FreeStateid>(), "FREE_STATEID");
        }
        return lane.step == 2;
    }
};

template <class Kind, auto... arguments>
std::unique_ptr<Work> make(const Work::Context& context) {
    return std::make_unique<Kind>(context, arguments...);
}

using Files = WorkKind::Files;

constexpr WorkKind kinds[] = {
    {"getattr", "GETATTR of what the Linux client asks for", Files::empty, make<GetAttributes>},
    {"lookup", "LOOKUP, with the handle and the attributes", Files::empty, make<LookUp>},
    {"read", "READ, every byte of which is checked", Files::read, make<ReadData>},
    {"write", "an unstable WRITE; the last ones are read back", Files::written, make<WriteData, Durability::unstable>},
    {"write-sync", "a FILE_SYNC WRITE", Files::written, make<WriteData, Durability::file_sync>},
    {"write-commit", "an unstable WRITE, then COMMIT", Files::written, make<WriteData, Durability::commit>},
    {"open", "OPEN, then CLOSE", Files::empty, make<OpenAndClose>},
    {"create", "OPEN of a new file, CLOSE, then REMOVE", Files::none, make<CreateAndRemove>},
    {"readdir", "a whole listing of --files entries, with attributes and handles", Files::listed, make<List>},
    {"lock", "LOCK by a new owner, LOCKU, then FREE_STATEID", Files::empty, make<LockAndUnlock>},
};

}  // namespace

std::span<const WorkKind> work_kinds() {
    return kinds;
}

}  // namespace sluice::bench
