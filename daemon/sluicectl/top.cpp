#include "daemon/sluicectl/top.h"

#include <fmt/core.h>
#include <unistd.h>

#include <map>
#include <nlohmann/json.hpp>
#include <thread>

#include "daemon/sluicectl/table.h"

namespace sluice::daemon::ctl {
namespace {

constexpr std::size_t rows_per_table = 8;

struct Sample {
    explicit Sample(const Invocation& invocation)
        : status(invocation.ask(admin::Procedure::status)),
          connections(invocation.ask(admin::Procedure::connections)) {}

    Json status;
    Json connections;
    std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
};

/// A counter that fell belongs to a daemon that has restarted.
double rise(const Json& before, const Json& after) {
    return after.get<double>() - (after < before ? 0 : before.get<double>());
}

void sort_by_rate(Json& rows) {
    auto& items = rows.get_ref<Json::array_t&>();
    std::ranges::stable_sort(items, std::greater{}, [](const Json& row) { return row.at("per_second").get<double>(); });
}

Json operation_rates(const Sample& before, const Sample& after, double seconds) {
    Json rows = Json::array();
    for (const auto& [name, count] : after.status.at("operations").items()) {
        const double rate = rise(before.status.at("operations").at(name), count) / seconds;
        if (rate > 0) rows.push_back({{"name", name}, {"per_second", rate}});
    }
    sort_by_rate(rows);
    return rows;
}

Json connection_rates(const Sample& before, const Sample& after, double seconds) {
    std::map<std::uint64_t, std::uint64_t> served;
    for (const Json& row : before.connections) served[row.at("id")] = row.at("calls").at("served");
    Json rows = after.connections;
    for (Json& row : rows) row["per_second"] = rise(served[row.at("id")], row.at("calls").at("served")) / seconds;
    sort_by_rate(rows);
    return rows;
}

Json rates(const Sample& before, const Sample& after) {
    const double seconds = std::chrono::duration<double>(after.time - before.time).count();
    const auto risen = [&](const char* name) { return rise(before.status.at(name), after.status.at(name)); };
    return {{"clients", after.status.at("clients")},
            {"compounds_per_second", risen("compounds") / seconds},
            {"mean_compound_us", risen("compound_time_us") / std::max(risen("compounds"), 1.0)},
            {"bytes_read_per_second", risen("bytes_read") / seconds},
            {"bytes_written_per_second", risen("bytes_written") / seconds},
            {"operations", operation_rates(before, after, seconds)},
            {"connections", connection_rates(before, after, seconds)}};
}

std::string rounded(const Json& rate) {
    return fmt::format("{:.0f}", rate.get<double>());
}

Json busiest(Json rows) {
    if (rows.size() > rows_per_table) rows.erase(rows.begin() + rows_per_table, rows.end());
    return rows;
}

std::string view(const Json& frame) {
    return fmt::format("{} clients, {} calls/s of {} each, read {}/s, written {}/s\n\n{}\n{}",
                       plain(frame.at("clients")), rounded(frame.at("compounds_per_second")),
                       delay(frame.at("mean_compound_us")), size(frame.at("bytes_read_per_second")),
                       size(frame.at("bytes_written_per_second")),
                       table(busiest(frame.at("operations")),
                             {{"OPERATION", "/name"}, {"PER-SECOND", "/per_second", rounded}}, "Idle."),
                       table(busiest(frame.at("connections")),
                             {{"PEER", "/peer"},
                              {"TRANSPORT", "/transport"},
                              {"CALLS/S", "/per_second", rounded},
                              {"IN-USE", "/calls/in_use"},
                              {"GRANTED", "/calls/granted"},
                              {"CB-QUEUED", "/callbacks/queued"}},
                             "No connections."));
}

}  // namespace

bool top(const Invocation& invocation) {
    const char* const new_frame = isatty(STDOUT_FILENO) != 0 ? "\x1b[H\x1b[J" : "\n";
    Sample before(invocation);
    for (std::uint32_t shown = 0; shown != invocation.count; ++shown) {
        std::this_thread::sleep_for(invocation.interval);
        Sample after(invocation);
        const Json frame = rates(before, after);
        fmt::print("{}", invocation.json ? frame.dump() + '\n' : new_frame + view(frame));
        std::fflush(stdout);
        before = std::move(after);
    }
    return true;
}

}  // namespace sluice::daemon::ctl
