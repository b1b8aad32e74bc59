#pragma once

#include "nfs4/fs/export_table.h"

/// The exported trees, as the administrator sees them. These block.
namespace sluice::pnfs::metadata {

/// Visits the regular files under `directory` until `visit` returns false. A file that is renamed meanwhile may be
/// missed. Returns whether everything could be read.
bool walk(nfs4::fs::ExportTable& exports, const nfs4::fs::NodeRef& directory,
          const std::function<bool(const nfs4::fs::NodeRef&)>& visit);

/// `path` is under an exported directory, or starts with an export's name. Fails with the cause.
Result<nfs4::fs::NodeRef, std::string> look_up(nfs4::fs::ExportTable& exports, const std::string& path);

}  // namespace sluice::pnfs::metadata
