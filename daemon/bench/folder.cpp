#include "daemon/bench/folder.h"

#include <fmt/core.h>

#include <filesystem>

namespace sluice::bench {
namespace {

using namespace nfs4;
using client::Compound;

constexpr std::uint32_t set_up_slots = 16;
// Every server takes this much in one call.
constexpr std::uint32_t piece_bytes = 64 * kibibyte;

Attributes mode_attribute(const std::vector<std::byte>& encoded_mode) {
    return {{Attribute::mode}, encoded_mode};
}

Handle copy_of(Bytes handle) {
    return {handle.begin(), handle.end()};
}

Handle find(Session& session, const std::filesystem::path& path) {
    Handle handle = copy_of(must(session.call(PutRootFh{}, GetFh{}), "finding the server's root"));
    for (const auto& name : path.relative_path()) {
        if (name.empty()) continue;
        handle = copy_of(must(session.call(PutFh{handle}, Lookup{name.native()}, GetFh{}), "finding " + path.string()));
    }
    return handle;
}

void describe(File& file, Results& results) {
    file.handle = copy_of(must(results.read<GetFh>(), "GETFH"));
    file.facts = Facts::of(must(results.read<GetAttr>(), "GETATTR"));
}

}  // namespace

Facts Facts::of(const Attributes& usual) {
    Facts facts;
    std::uint64_t change = 0;
    std::array<std::byte, 16> file_system{};
    xdr::Decoder(usual.values)(facts.type, change, facts.size, file_system, facts.file_id);
    return facts;
}

Open open_by_name(const Session& session, std::string_view owner, std::string_view name) {
    return {.access = share::both | share::want_no_delegation,
            .owner = {session.client_id(), owner},
            .claim = {.kind = Claim::name, .name = name}};
}

Open create_by_name(const Session& session, std::string_view owner, std::string_view name) {
    static const auto mode = xdr::encode(0666U);
    Open open = open_by_name(session, owner, name);
    open.create = CreateHow{CreateMode::unchecked, mode_attribute(mode)};
    return open;
}

Folder::Folder(const Plan& plan, std::string_view kind, std::uint64_t file_bytes)
    : plan_(plan),
      file_bytes_(file_bytes),
      session_(connect(plan, set_up_slots)),
      name_(plan.keep ? fmt::format("sluice-bench-{}-{}x{}", kind, plan.files, file_bytes)
                      : fmt::format("sluice-bench-{:08x}", std::random_device{}())),
      parent_(find(session_, plan.path)) {
    const auto mode = xdr::encode(0777U);
    const Status made = session_.run(PutFh{parent_}, Create{FileType::directory, name_, mode_attribute(mode)}).status();
    if (made != Status::ok && (made != Status::exist || !plan.keep)) give_up("making a folder in " + plan.path, made);
    handle_ = copy_of(must(session_.call(PutFh{parent_}, Lookup{name_}, GetFh{}), "finding " + name_));
}

Folder::~Folder() {
    disconnect();
    if (plan_.keep) return;
    try {
        session_ = connect(plan_, set_up_slots);
        remove();
    } catch (const std::exception& error) {
        fmt::print(stderr, "sluice-bench: {} is left in {}: {}\n", name_, plan_.path, error.what());
    }
    disconnect();
}

void Folder::disconnect() {
    if (!session_.is_broken()) (void)session_.close();
}

void Folder::populate() {
    files_.resize(plan_.files);
    std::vector<std::uint32_t> wanted;
    pipeline(
        session_, files_.size(),
        [&](std::uint64_t index, Compound& call) {
            files_[index].name = std::to_string(index);
            call.add(PutFh{handle_}, Lookup{files_[index].name}, GetFh{}, usual_attributes);
        },
        [&](std::uint64_t index, Results& results) {
            if (results.read<PutFh, Lookup>()) describe(files_[index], results);
            if (files_[index].handle.empty() || files_[index].facts.size != file_bytes_) wanted.push_back(index);
        });
    pipeline(
        session_, wanted.size(),
        [&](std::uint64_t index, Compound& call) {
            const std::string& name = files_[wanted[index]].name;
            call.add(PutFh{handle_}, create_by_name(session_, name, name), Close{.stateid = current_stateid}, GetFh{},
                     usual_attributes);
        },
        [&](std::uint64_t index, Results& results) {
            must(results.read<PutFh, Open, Close>(), "creating a file");
            describe(files_[wanted[index]], results);
        });
    if (file_bytes_ > 0) fill(wanted);
}

void Folder::fill(const std::vector<std::uint32_t>& indexes) {
    const std::uint64_t pieces = (file_bytes_ + piece_bytes - 1) / piece_bytes;
    pipeline(
        session_, indexes.size() * pieces,
        [&](std::uint64_t index, Compound& call) {
            const std::uint32_t file = indexes[index / pieces];
            const std::uint64_t offset = index % pieces * piece_bytes;
            const Bytes data = pattern_.at(file, offset, std::min<std::uint64_t>(piece_bytes, file_bytes_ - offset));
            call.add(PutFh{files_[file].handle}, Write{anonymous_stateid, offset, Stability::unstable, {data}});
        },
        [](std::uint64_t /*index*/, Results& results) { must(results.read<PutFh, Write>(), "filling a file"); });
    pipeline(
        session_, indexes.size(),
        [&](std::uint64_t index, Compound& call) { call.add(PutFh{files_[indexes[index]].handle}, Commit{}); },
        [](std::uint64_t /*index*/, Results& results) { must(results.read<PutFh, Commit>(), "committing a file"); });
}

void Folder::for_each_entry(const std::function<void(std::string_view name)>& visit) {
    ReadDir list{.name_bytes_hint = piece_bytes, .max_bytes = piece_bytes, .wanted = {Attribute::type}};
    for (bool ended = false; !ended;) {
        Results results = session_.run(PutFh{handle_}, list);
        list.verifier = must(results.read<PutFh, ReadDir>(), "listing the folder");
        const auto take = [&](const DirectoryEntry& entry) {
            list.cookie = entry.cookie;
            visit(entry.name);
        };
        ended = must(results.read_entries(take), "listing the folder");
    }
}

void Folder::remove() {
    std::vector<std::string> names;
    for_each_entry([&](std::string_view name) { names.emplace_back(name); });
    pipeline(
        session_, names.size(),
        [&](std::uint64_t index, Compound& call) { call.add(PutFh{handle_}, Remove{names[index]}); },
        [](std::uint64_t /*index*/, Results& results) { must(results.read<PutFh, Remove>(), "removing a file"); });
    must(session_.call(PutFh{parent_}, Remove{name_}), "removing the folder");
}

}  // namespace sluice::bench
