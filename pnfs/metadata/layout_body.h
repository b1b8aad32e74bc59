#pragma once

#include "pnfs/metadata/file_state.h"

namespace sluice::pnfs::metadata {

/// The body of a layout for the whole file. Adds the devices that it names to `devices`. Never blocks.
nfs4::NfsResult<std::vector<std::byte>> write_layout(FileState& file, Serial grant, bool writable,
                                                     std::vector<Devices::Ref>& devices);

}  // namespace sluice::pnfs::metadata
