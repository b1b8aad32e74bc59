#include "pnfs/metadata/placer.h"

#include <numeric>

namespace sluice::pnfs::metadata {
namespace {

/// A store with less than a twentieth free, and less than this, is kept for the files that it has already.
constexpr std::uint64_t ample_bytes = 1024 * mebibyte;
constexpr std::uint64_t reserve_divisor = 20;

bool has_room(const control::Space& space) {
    return space.available_bytes >= std::min(space.total_bytes / reserve_divisor, ample_bytes);
}

/// The most that `copies` copies can take, with no two of them on one store.
std::uint64_t capacity(std::vector<std::uint64_t> amounts, std::uint32_t copies) {
    std::ranges::sort(amounts);
    std::uint64_t sum = std::accumulate(amounts.begin(), amounts.end(), std::uint64_t{0});
    for (; copies > 1 && !amounts.empty() && amounts.back() > sum / copies; --copies) {
        sum -= amounts.back();
        amounts.pop_back();
    }
    return sum / copies;
}

}  // namespace

Result<Placement> Placer::place(const config::Export& rules) {
    const bool mirrored = rules.layout == config::Layout::mirrored;
    Placement placement;
    if (mirrored) placement.copies = rules.mirrors;
    std::vector<Candidate> usable = candidates(rules, placement.copies, [](StoreId /*store*/) { return true; });
    if (usable.empty()) return fail(std::errc::operation_would_block);
    if (mirrored) {
        mirror(placement, std::move(usable), rules);
    } else {
        placement.unit_bytes = rules.stripe_unit_bytes;
        stripe(placement, usable);
    }
    return placement;
}

void Placer::stripe(Placement& placement, const std::vector<Candidate>& candidates) {
    placement.width = std::min<std::size_t>(candidates.size(), Stripes::max_width);
    const std::size_t first = draw(candidates);
    for (std::uint32_t position = 0; position < placement.width; ++position) {
        placement.shares.push_back(
            {.store = candidates[(first + position) % candidates.size()].store, .positions = 1ULL << position});
    }
}

void Placer::mirror(Placement& placement, std::vector<Candidate> candidates, const config::Export& rules) {
    placement.kind = Placement::Kind::mirrored;
    while (placement.shares.size() < placement.copies && !candidates.empty()) {
        const auto drawn = candidates.begin() + static_cast<std::ptrdiff_t>(draw(candidates));
        placement.shares.push_back({.store = drawn->store, .positions = 1});
        candidates.erase(drawn);
    }
    // Stores that are down make up the number. They go stale at the first write, and are filled when they return.
    for (const Fleet::Member& member : fleet_.members(rules.data_servers)) {
        if (placement.shares.size() < placement.copies && member.store != StoreId::none &&
            member.drain == Journal::Drain::no && placement.find(member.store) == nullptr) {
            placement.shares.push_back({.store = member.store, .positions = 1});
        }
    }
}

std::optional<StoreId> Placer::choose(const config::Export& rules, const std::function<bool(StoreId)>& acceptable) {
    const std::vector<Candidate> usable = candidates(rules, 1, acceptable);
    return usable.empty() ? std::nullopt : std::optional(usable[draw(usable)].store);
}

std::vector<Placer::Candidate> Placer::candidates(const config::Export& rules, std::size_t wanted,
                                                  const std::function<bool(StoreId)>& acceptable) const {
    std::vector<Candidate> roomy;
    std::vector<Candidate> all;
    for (const Fleet::Member& member : fleet_.members(rules.data_servers)) {
        const DataServer::Health health = member.server->health();
        if (health.state != DataServer::State::up || member.store == StoreId::none) continue;
        if (member.drain != Journal::Drain::no || !acceptable(member.store)) continue;
        all.push_back({member.store, static_cast<std::int64_t>(health.space.available_bytes / mebibyte) + 1});
        if (has_room(health.space)) roomy.push_back(all.back());
    }
    std::vector<Candidate>& chosen = roomy.size() >= wanted ? roomy : all;
    std::ranges::sort(chosen, {}, &Candidate::store);
    return std::move(chosen);
}

// Smooth weighted round-robin: even a handful of files is spread in proportion, which chance would not do.
std::size_t Placer::draw(const std::vector<Candidate>& candidates) {
    const std::lock_guard lock(mutex_);
    std::int64_t total = 0;
    std::size_t best = 0;
    for (std::size_t index = 0; index < candidates.size(); ++index) {
        total += candidates[index].weight;
        const std::int64_t credit = credit_[candidates[index].store] += candidates[index].weight;
        if (credit > credit_[candidates[best].store]) best = index;
    }
    credit_[candidates[best].store] -= total;
    return best;
}

nfs4::fs::Space Placer::space(const config::Export& rules) {
    const std::vector<Fleet::Member> members = fleet_.members(rules.data_servers);
    fleet_.in_parallel(members.size(), [&](std::size_t index) {
        if (members[index].server->is_up()) members[index].server->greet();
    });

    std::vector<control::Space> spaces;
    for (const Fleet::Member& member : members) {
        if (member.drain == Journal::Drain::drained) continue;
        spaces.push_back(member.server->health().space);
        if (member.drain == Journal::Drain::draining) spaces.back().available_bytes = 0;
    }
    const auto total_of = [&](std::uint64_t control::Space::*figure) {
        std::vector<std::uint64_t> amounts;
        amounts.reserve(spaces.size());
        // Stores on one file system share its space.
        for (const control::Space& space : spaces) {
            amounts.push_back(space.*figure / std::ranges::count(spaces, space.volume, &control::Space::volume));
        }
        return capacity(std::move(amounts), rules.layout == config::Layout::mirrored ? rules.mirrors : 1);
    };
    return {total_of(&control::Space::total_bytes), total_of(&control::Space::free_bytes),
            total_of(&control::Space::available_bytes)};
}

}  // namespace sluice::pnfs::metadata
