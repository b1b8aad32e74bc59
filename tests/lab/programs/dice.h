#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <random>
#include <string>

namespace sluice::lab {

/// Random choices that follow from the seed alone. A copy makes the same choices as its original.
class Dice {
public:
    explicit Dice(std::uint64_t seed) : engine_(seed) {}

    std::uint64_t below(std::uint64_t bound) { return engine_() % bound; }
    bool one_in(std::uint64_t times) { return below(times) == 0; }

    template <typename T>
    T one_of(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }

    std::string bytes(std::size_t count) {
        std::string result(count, '\0');
        for (std::size_t at = 0; at < count; at += sizeof(std::uint64_t)) {
            const std::uint64_t word = engine_();
            std::memcpy(&result[at], &word, std::min(sizeof word, count - at));
        }
        return result;
    }

private:
    std::mt19937_64 engine_;
};

}  // namespace sluice::lab
