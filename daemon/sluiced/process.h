#pragma once

/// What belongs to the whole process: limits, signals and the service manager.
namespace sluice::daemon::process {

/// Call it before any thread starts. Raises the limits on descriptors and locked memory as far as allowed, and holds
/// back the signals that wait() takes.
void prepare();

enum class Event { stop, reload, watchdog };

/// Waits for a signal, or until it is time to answer the service manager's watchdog, if there is one.
[[nodiscard]] Event wait();

}  // namespace sluice::daemon::process
