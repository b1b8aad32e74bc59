#pragma once

#include "pnfs/metadata/file_table.h"
#include "pnfs/reports.h"

namespace sluice::pnfs::metadata {

/// Ties the records of restored or moved placeholders to their new inodes. Of the files that name the same objects
/// only one gets them, and never a copy whose original is still in an export. Blocks, and fails with the cause.
Result<AdoptionReport, std::string> adopt(const Context& context, FileTable& files, const nfs4::fs::NodeRef& top);

}  // namespace sluice::pnfs::metadata
