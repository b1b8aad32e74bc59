#include "nfs4/ops/acl_mapping.h"

#include <unistd.h>

#include "nfs4/ops/owner_names.h"

namespace sluice::nfs4::ops {
namespace {

using Tag = fs::AclEntry::Tag;
using Entries = std::vector<fs::AclEntry>;

// RFC 8881 6.2.1.3, 6.2.1.4
constexpr std::uint32_t read_data = 0x1;
constexpr std::uint32_t write_and_append = 0x2 | 0x4;
constexpr std::uint32_t execute = 0x20;
constexpr std::uint32_t delete_child = 0x40;
constexpr std::uint32_t anyone_may = 0x80 | 0x20000 | 0x100000;  // read attributes and the ACL, synchronize
constexpr std::uint32_t owner_may = 0x100 | 0x40000;             // write attributes and the ACL
constexpr std::uint32_t inherit = 0x1 | 0x2;                     // by files and by directories
constexpr std::uint32_t inherit_only = 0x8;
constexpr std::uint32_t names_group = 0x40;
constexpr std::uint32_t was_inherited = 0x80;

constexpr std::array<std::pair<Tag, std::string_view>, 3> special_names{
    {{Tag::owner, "OWNER@"}, {Tag::owning_group, "GROUP@"}, {Tag::other, "EVERYONE@"}}};

bool is_group(Tag tag) {
    return tag == Tag::owning_group || tag == Tag::group;
}

bool is_named(Tag tag) {
    return tag == Tag::user || tag == Tag::group;
}

/// One ACE with its subject resolved; `other` stands for EVERYONE@.
struct Rule {
    bool allows;
    Tag tag;
    std::uint32_t id;
    std::uint32_t mask;
    std::uint32_t flags;
};

std::uint32_t mask_of(unsigned permissions, bool is_directory) {
    const std::uint32_t write = write_and_append | (is_directory ? delete_child : 0);
    return ((permissions & R_OK) != 0 ? read_data : 0) | ((permissions & W_OK) != 0 ? write : 0) |
           ((permissions & X_OK) != 0 ? execute : 0);
}

/// POSIX stops at the first class that matches, while NFSv4 adds up what all ACEs allow. So each subject is denied
/// whatever it lacks that a later ACE would give it.
void append_rules(std::vector<Rule>& rules, Entries entries, std::uint32_t flags, bool is_directory) {
    std::ranges::sort(entries);
    const auto mask = std::ranges::find(entries, Tag::mask, &fs::AclEntry::tag);
    if (mask != entries.end()) {
        const unsigned ceiling = mask->permissions;
        entries.erase(mask);
        // The kernel ignores an ACL whose mask is empty, and goes by the mode.
        if (ceiling == 0) std::erase_if(entries, [](const auto& entry) { return is_named(entry.tag); });
        for (auto& entry : entries)
            entry.permissions &= entry.tag == Tag::owner || entry.tag == Tag::other ? ~0U : ceiling;
    }
    const auto add = [&](bool allows, const fs::AclEntry& entry, unsigned permissions) {
        const std::uint32_t implied = anyone_may | (entry.tag == Tag::owner ? owner_may : 0);
        if (!allows && permissions == 0) return;
        rules.push_back(
            {allows, entry.tag, entry.id, mask_of(permissions, is_directory) | (allows ? implied : 0), flags});
    };
    const auto later_than = [&](Tag tag) {
        unsigned permissions = 0;
        for (const auto& entry : entries) permissions |= entry.tag > tag ? entry.permissions : 0;
        return permissions;
    };
    for (const auto& entry : entries) {
        if (entry.tag <= Tag::user) add(false, entry, later_than(entry.tag) & ~entry.permissions);
        if (entry.tag == Tag::other) {
            // A member of several groups gets what any of them allows, so their denials come last.
            for (const auto& group : entries) {
                if (is_group(group.tag)) add(false, group, entry.permissions & ~group.permissions);
            }
        }
        add(true, entry, entry.permissions);
    }
}

NfsResult<Rule> resolve(const Ace& ace, bool is_directory) {
    const std::uint32_t known = names_group | was_inherited | (is_directory ? inherit | inherit_only : 0);
    if (ace.type > Ace::Type::deny || (ace.flags & ~known) != 0) return fail(Status::attrnotsupp);
    Rule rule{ace.type == Ace::Type::allow, (ace.flags & names_group) != 0 ? Tag::group : Tag::user, 0, ace.access_mask,
              ace.flags};
    for (const auto& [tag, name] : special_names) {
        if (ace.who != name) continue;
        rule.tag = tag;
        return rule;
    }
    TRY_LET(id, rule.tag == Tag::group ? group_named(ace.who) : user_named(ace.who));
    rule.id = id;
    return rule;
}

/// An allowance counts if it is certain to be about the subject, and a denial if it might be.
bool applies(const Rule& rule, Tag tag, std::uint32_t id) {
    if (rule.tag == Tag::other || (rule.tag == tag && rule.id == id)) return true;
    if (rule.allows || tag == Tag::other) return false;
    return is_group(rule.tag) || (rule.tag == Tag::user && tag == Tag::owner);
}

unsigned permissions_of(const std::vector<Rule>& rules, Tag tag, std::uint32_t id) {
    std::uint32_t allowed = 0;
    std::uint32_t decided = 0;
    for (const Rule& rule : rules) {
        if (!applies(rule, tag, id)) continue;
        if (rule.allows) allowed |= rule.mask & ~decided;
        decided |= rule.mask;
    }
    const auto has = [&](std::uint32_t bits) { return (allowed & bits) == bits; };
    return (has(read_data) ? R_OK : 0U) | (has(write_and_append) ? W_OK : 0U) | (has(execute) ? X_OK : 0U);
}

Entries entries_of(const std::vector<Rule>& rules) {
    Entries entries{{Tag::owner}, {Tag::owning_group}, {Tag::other}};
    for (const Rule& rule : rules) entries.push_back({rule.tag, rule.id});
    std::ranges::sort(entries);
    entries.erase(std::ranges::unique(entries).begin(), entries.end());

    unsigned ceiling = 0;
    for (auto& entry : entries) {
        entry.permissions = permissions_of(rules, entry.tag, entry.id);
        if (entry.tag == Tag::user || is_group(entry.tag)) ceiling |= entry.permissions;
    }
    // Under an empty mask the kernel would give those who are denied by name what everyone else has.
    if (ceiling == 0) ceiling = entries.back().permissions;
    if (entries.size() > special_names.size()) entries.insert(entries.end() - 1, {Tag::mask, 0, ceiling});
    return entries;
}

}  // namespace

void encode_acl(xdr::Encoder& encoder, const fs::Acl& acl, bool is_directory) {
    std::vector<Rule> rules;
    append_rules(rules, acl.access, 0, is_directory);
    append_rules(rules, acl.inherited, inherit | inherit_only, is_directory);
    encoder(static_cast<std::uint32_t>(rules.size()));
    for (const Rule& rule : rules) {
        encoder(rule.allows ? Ace::Type::allow : Ace::Type::deny,
                rule.flags | (rule.tag == Tag::group ? names_group : 0), rule.mask);
        const auto special = std::ranges::find(special_names, rule.tag, [](const auto& pair) { return pair.first; });
        if (special != special_names.end()) {
            encoder(special->second);
        } else {
            encode_owner(encoder, rule.id);
        }
    }
}

NfsResult<fs::Acl> to_posix(const std::vector<Ace>& aces, bool is_directory) {
    if (aces.size() > max_acl_entries) return fail(Status::fbig);
    std::vector<Rule> effective;
    std::vector<Rule> inherited;
    for (const Ace& ace : aces) {
        TRY_LET(rule, resolve(ace, is_directory));
        if ((rule.flags & inherit_only) == 0) effective.push_back(rule);
        if ((rule.flags & inherit) != 0) inherited.push_back(rule);
    }
    fs::Acl acl{entries_of(effective), {}};
    if (inherited.empty()) return acl;

    // A default ACL must have all three classes. Those not mentioned keep what they have now, as with setfacl.
    for (const auto& [tag, name] : special_names) {
        if (std::ranges::find(inherited, tag, &Rule::tag) != inherited.end()) continue;
        inherited.push_back({true, tag, 0, mask_of(permissions_of(effective, tag, 0), true), inherit});
    }
    acl.inherited = entries_of(inherited);
    return acl;
}

}  // namespace sluice::nfs4::ops
