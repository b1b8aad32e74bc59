#pragma once

#include <map>
#include <mutex>

#include "nfs4/proto/types.h"
#include "pnfs/control/identifiers.h"

namespace sluice::pnfs::metadata {

/// The layouts of one file that are out. Any thread may call it, and no call blocks: layouts end on reactors, and
/// what follows from that is left as news for whoever next holds the file.
class Grants {
public:
    struct News {
        bool writer_ended = false;
        bool revoked = false;
        bool writer_revoked = false;
    };

    /// Returns `fresh`, or the serial of the client's layout of the same kind, which it may still be using.
    Serial add(nfs4::ClientId client, bool writable, Serial fresh);
    void end(Serial grant, bool revoked);

    [[nodiscard]] bool allows(Serial grant, bool writing) const;
    [[nodiscard]] bool has_any() const;
    [[nodiscard]] bool has_writers() const;
    [[nodiscard]] bool has_any_up_to(Serial grant) const;
    [[nodiscard]] bool has_news() const;
    News take_news();

private:
    struct Live {
        nfs4::ClientId client;
        bool writable;
        unsigned holders = 1;
    };

    mutable std::mutex mutex_;
    std::map<Serial, Live> live_;
    std::size_t writers_ = 0;
    News news_;
};

}  // namespace sluice::pnfs::metadata
