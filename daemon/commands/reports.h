#pragma once

#include <nlohmann/json_fwd.hpp>

#include "daemon/commands/ping.h"
#include "daemon/instance.h"
#include "nfs4/state/client_report.h"
#include "pnfs/reports.h"
#include "transport/rpc/ledger.h"

/// What `sluicectl --json` prints.
namespace sluice::daemon::reports {

using Json = nlohmann::ordered_json;

[[nodiscard]] std::string client_name(nfs4::ClientId id);

[[nodiscard]] Json status(const Instance& instance);
[[nodiscard]] Json limits(const config::Rdma& settings);
[[nodiscard]] Json client(const nfs4::state::ClientReport& report);
[[nodiscard]] Json connection(const rpc::Ledger& ledger);
[[nodiscard]] Json data_server(const pnfs::DataServerReport& report);
[[nodiscard]] Json layout(const pnfs::LayoutReport& report);
[[nodiscard]] Json ping(const nfs4::state::ClientReport& client, std::uint32_t count, const PingTally& tally);

}  // namespace sluice::daemon::reports
