#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sluice::config {

/// Ignores the case of ASCII letters.
[[nodiscard]] bool same_name(std::string_view left, std::string_view right);

/// The first of the `candidates`, which may not be empty, that is most like `word`.
[[nodiscard]] std::string nearest(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace sluice::config
