#pragma once

#include <cerrno>
#include <system_error>
#include <tl/expected.hpp>

namespace sluice {

/// A value or an expected failure. Exceptions are for start-up and assertions for our own bugs.
template <class T = void, class Error = std::errc>
using Result = tl::expected<T, Error>;

template <class Error>
[[nodiscard]] constexpr tl::unexpected<Error> fail(Error error) {
    return tl::unexpected<Error>(std::move(error));
}

[[nodiscard]] inline tl::unexpected<std::errc> fail_with_errno() {
    return fail(static_cast<std::errc>(errno));
}

}  // namespace sluice

/// Returns from the calling function if `expression`, a Result, failed.
#define TRY(expression)                                                                         \
    do {                                                                                        \
        if (auto&& attempt_ = (expression); !attempt_) return ::sluice::fail(attempt_.error()); \
    } while (false)

/// Like TRY, and declares `name` as a reference to the value.
#define TRY_LET(name, expression)                                       \
    auto name##_attempt = (expression);                                 \
    if (!name##_attempt) return ::sluice::fail(name##_attempt.error()); \
    auto& name = *name##_attempt  // NOLINT(bugprone-macro-parentheses): a declarator

/// Like TRY, and keeps the value alive to the end of the scope. At most one in a scope.
#define TRY_HOLD(expression)         \
    const auto held_ = (expression); \
    if (!held_) return ::sluice::fail(held_.error())
