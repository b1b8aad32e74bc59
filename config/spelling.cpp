#include "config/spelling.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace sluice::config {
namespace {

bool same_letter(unsigned char left, unsigned char right) {
    return std::tolower(left) == std::tolower(right);
}

// Insertions and deletions only, so that a shortened name (`lease`) is nearest to its full form.
std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t cost = same_letter(letter, to[i - 1]) ? diagonal : std::min(row[i], row[i - 1]) + 1;
            diagonal = std::exchange(row[i], cost);
        }
    }
    return row.back();
}

}  // namespace

bool same_name(std::string_view left, std::string_view right) {
    return std::equal(left.begin(), left.end(), right.begin(), right.end(), same_letter);
}

std::string nearest(std::string_view word, const std::vector<std::string>& candidates) {
    const auto edits_per_letter = [&](const std::string& candidate) {
        return static_cast<double>(edit_distance(word, candidate)) /
               static_cast<double>(word.size() + candidate.size());
    };
    return std::ranges::min(candidates, {}, edits_per_letter);
}

}  // namespace sluice::config
