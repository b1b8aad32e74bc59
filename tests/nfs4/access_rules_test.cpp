#include <poll.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <fstream>

#include "nfs4/ops/operation_table.h"
#include "tests/nfs4/protocol.h"

/// Every operation, in one table, against each rule that decides who may use it.
namespace sluice::nfs4::protocol_test {
namespace {

/// What the client has before it tries an operation. From `open` on, that includes a stateid.
enum class Holds { session, folder, file, open, lock, delegation, striped_open, layout };

/// One try's own folder, which holds "file" and "link" and is closed to all but its owner.
struct Scene {
    template <class... Operation>
    Status run(const Operation&... operations) {
        ((tried = Operation::op), ...);
        return client->status(operations...);
    }

    template <class Operation>
    Status run_without_session(const Operation& operation) {
        tried = Operation::op;
        return server->connect().run(operation).status();
    }

    [[nodiscard]] Open opening(std::uint32_t access, Claim claim = Claim::name, std::string_view name = "file") const {
        Open request = client->open_request(name, access, 0, "second");
        request.claim.kind = claim;
        request.claim.delegation = stateid;
        return request;
    }

    [[nodiscard]] Open registering() const { return opening(share::both, Claim::delegated_handle); }

    [[nodiscard]] Lock locking() const {
        return {LockType::write, false, 5, 1, holds == Holds::open, stateid, {{}, "second"}};
    }

    NfsServer* server;
    NfsClient* client;
    std::string path;
    Holds holds;
    Handle folder;
    Handle file;
    Stateid stateid = anonymous_stateid;
    Op tried{};
};

struct Needs {
    bool users_rights;
    bool writable_export;
};

struct Row {
    std::string_view name;
    Needs needs;
    std::vector<Holds> holdings;
    Status (*attempt)(Scene&);
    /// The answers when no rule is in the way.
    std::set<Status> usual{Status::ok};
};

constexpr Needs nothing{false, false};
constexpr Needs to_read{true, false};
constexpr Needs to_change{true, true};
/// A layout belongs to a client, and speaks for all of its users until it is back.
constexpr Needs to_commit_layout{false, true};

const std::vector<Holds> any_way_to_data{Holds::file, Holds::open, Holds::lock, Holds::delegation};

LayoutGet layout_request(const Stateid& basis, IoMode mode) {
    return {false, LayoutType::files, mode, 0, to_the_end, 0, basis, 4096};
}

const std::vector<Row>& rows() {
    using enum Holds;
    using S = Scene&;
    const auto& data = any_way_to_data;
    static const ChannelAttributes sizes{0, 4096, 4096, 4096, 8, 4};
    // clang-format off
    static const std::vector<Row> table{
        {"EXCHANGE_ID", nothing, {session}, [](S s) { return s.run_without_session(ExchangeId{.owner = "new"}); }},
        {"CREATE_SESSION", nothing, {session},
         [](S s) { return s.run_without_session(CreateSession{.fore = sizes, .back = sizes}); },
         {Status::stale_clientid}},
        {"DESTROY_CLIENTID", nothing, {session},
         [](S s) { return s.run_without_session(DestroyClientId{s.client->session.client_id()}); },
         {Status::clientid_busy}},
        {"DESTROY_SESSION", nothing, {session},
         [](S s) { return s.run_without_session(DestroySession{s.client->session.granted().session}); },
         {Status::conn_not_bound_to_session}},
        {"BIND_CONN_TO_SESSION", nothing, {session},
         [](S s) { return s.run_without_session(BindConnToSession{{}, BindConnToSession::Direction::fore}); },
         {Status::badsession}},
        {"SEQUENCE", nothing, {session}, [](S s) { return s.run_without_session(Sequence{}); }, {Status::badsession}},
        {"BACKCHANNEL_CTL", nothing, {session}, [](S s) { return s.run(BackchannelCtl{}); }, {Status::noent}},
        {"SET_SSV", nothing, {session}, [](S s) { return s.run(SetSsv{}); }, {Status::inval}},
        {"RECLAIM_COMPLETE", nothing, {session},
         [](S s) { return s.run(ReclaimComplete{}); }, {Status::complete_already}},
        {"PUTROOTFH", nothing, {session}, [](S s) { return s.run(PutRootFh{}); }},
        {"PUTPUBFH", nothing, {session}, [](S s) { return s.run(PutPubFh{}); }},
        {"TEST_STATEID", nothing, {session}, [](S s) { return s.run(TestStateid{}); }},
        {"FREE_STATEID", nothing, {session}, [](S s) { return s.run(FreeStateid{}); }, {Status::bad_stateid}},
        {"GETDEVICEINFO", nothing, {session},
         [](S s) { return s.run(GetDeviceInfo{{}, LayoutType::files}); }, {Status::noent}},

        {"PUTFH", nothing, {folder}, [](S s) { return s.run(s.folder); }},
        {"GETFH", nothing, {file}, [](S s) { return s.run(s.file, GetFh{}); }},
        {"SAVEFH", nothing, {file}, [](S s) { return s.run(s.file, SaveFh{}); }},
        {"RESTOREFH", nothing, {file}, [](S s) { return s.run(s.file, SaveFh{}, PutRootFh{}, RestoreFh{}); }},
        {"SECINFO_NO_NAME", nothing, {file}, [](S s) { return s.run(s.file, SecinfoNoName{}); }},
        {"ACCESS", nothing, {file}, [](S s) { return s.run(s.file, Access{access_bit::read}); }},
        {"GETATTR", nothing, {file}, [](S s) { return s.run(s.file, GetAttr{{Attribute::size, Attribute::acl}}); }},
        {"VERIFY", nothing, {file}, [](S s) { return s.run(s.file, Verify{size_value(99)}); }, {Status::not_same}},
        {"NVERIFY", nothing, {file}, [](S s) { return s.run(s.file, NVerify{size_value(99)}); }},
        {"COMMIT", nothing, {file}, [](S s) { return s.run(s.file, Commit{}); }},
        {"OFFLOAD_STATUS", nothing, {file}, [](S s) { return s.run(s.file, OffloadStatus{}); }, {Status::bad_stateid}},
        {"OFFLOAD_CANCEL", nothing, {file}, [](S s) { return s.run(s.file, OffloadCancel{}); }, {Status::bad_stateid}},

        {"LOOKUP", to_read, {folder}, [](S s) { return s.run(s.folder, Lookup{"file"}); }},
        {"LOOKUP from the top", to_read, {file},
         [](S s) { return s.run(PutRootFh{}, Lookup{"data"}, Lookup{s.path}, Lookup{"file"}); }},
        {"LOOKUPP", to_read, {folder}, [](S s) { return s.run(s.folder, LookupParent{}); }},
        {"SECINFO", to_read, {folder}, [](S s) { return s.run(s.folder, Secinfo{"file"}); }},
        {"READDIR", to_read, {folder}, [](S s) { return s.run(s.folder, ReadDir{.max_bytes = 4096}); }},
        {"READLINK", to_read, {folder}, [](S s) { return s.run(s.folder, Lookup{"link"}, ReadLink{}); }},
        {"CREATE", to_change, {folder}, [](S s) { return s.run(s.folder, Create{FileType::directory, "new"}); }},
        {"LINK", to_change, {folder}, [](S s) { return s.run(s.file, SaveFh{}, s.folder, Link{"new"}); }},
        {"RENAME", to_change, {folder}, [](S s) { return s.run(s.folder, SaveFh{}, Rename{"file", "new"}); }},
        {"RENAME over", to_change, {folder}, [](S s) { return s.run(s.folder, SaveFh{}, Rename{"link", "file"}); }},
        {"REMOVE", to_change, {folder}, [](S s) { return s.run(s.folder, Remove{"file"}); }},

        {"SETATTR mode", to_change, {file}, [](S s) { return s.run(s.file, SetAttr{{}, mode_value(0666)}); }},
        {"SETATTR time", to_change, {file}, [](S s) { return s.run(s.file, SetAttr{{}, modified_now()}); }},
        {"SETATTR ACL", to_change, {folder},
         [](S s) { return s.run(s.folder, SetAttr{{}, Values({Attribute::acl}, std::vector<Ace>())}); }},
        {"GETXATTR", to_read, {file}, [](S s) { return s.run(s.file, GetXattr{"key"}); }},
        {"LISTXATTRS", to_read, {file}, [](S s) { return s.run(s.file, ListXattrs{0, 4096}); }},
        {"SETXATTR", to_change, {file}, [](S s) { return s.run(s.file, SetXattr{{}, "new"}); }},
        {"REMOVEXATTR", to_change, {file}, [](S s) { return s.run(s.file, RemoveXattr{"key"}); }},

        {"OPEN to read", to_read, {folder}, [](S s) { return s.run(s.folder, s.opening(share::read)); }},
        {"OPEN to write", to_change, {folder}, [](S s) { return s.run(s.folder, s.opening(share::write)); }},
        {"OPEN to create", to_change, {folder},
         [](S s) { return s.run(s.folder, creating(s.opening(share::read, Claim::name, "new"))); }},
        {"OPEN to truncate", to_change, {folder},
         [](S s) { return s.run(s.folder, creating(s.opening(share::write), {}, size_value(0))); }},
        {"OPEN a handle to read", to_read, {file},
         [](S s) { return s.run(s.file, s.opening(share::read, Claim::handle)); }},
        {"OPEN a handle to write", to_change, {file},
         [](S s) { return s.run(s.file, s.opening(share::both, Claim::handle)); }},
        // What was done under a delegation must be registered before its return. That works, but gives no rights.
        {"OPEN by delegation", nothing, {delegation}, [](S s) { return s.run(s.file, s.registering()); }},
        {"LOCK by delegation", nothing, {delegation},
         [](S s) { return s.run(s.file, s.registering(), Lock{LockType::write, false, 0, 1, true, current_stateid}); }},
        {"READ after that OPEN", to_read, {delegation},
         [](S s) { return s.run(s.file, s.registering(), Read{current_stateid, 0, 9}); }},
        {"WRITE after that OPEN", to_change, {delegation},
         [](S s) { return s.run(s.file, s.registering(), Write{current_stateid, 9, {}, {bytes_of("x")}}); }},
        {"OPEN_DOWNGRADE", nothing, {open},
         [](S s) { return s.run(s.file, OpenDowngrade{s.stateid, 0, share::read}); }},
        {"CLOSE", nothing, {open}, [](S s) { return s.run(s.file, Close{0, s.stateid}); }},
        {"DELEGRETURN", nothing, {delegation}, [](S s) { return s.run(s.file, DelegReturn{s.stateid}); }},
        {"LOCK", to_read, {open, lock}, [](S s) { return s.run(s.file, s.locking()); }},
        {"LOCKT", to_read, {file}, [](S s) { return s.run(s.file, LockTest{LockType::read, 0, 1}); }},
        {"LOCKU", nothing, {lock}, [](S s) { return s.run(s.file, Unlock{LockType::write, 0, s.stateid, 0, 1}); }},

        {"READ", to_read, data, [](S s) { return s.run(s.file, Read{s.stateid, 0, 9}); }},
        {"READ, bypassing", to_read, {file}, [](S s) { return s.run(s.file, Read{bypass_stateid, 0, 9}); }},
        {"READ_PLUS", to_read, data, [](S s) { return s.run(s.file, ReadPlus{s.stateid, 0, 9}); }},
        {"SEEK", to_read, data, [](S s) { return s.run(s.file, Seek{s.stateid}); }},
        {"IO_ADVISE", to_read, data, [](S s) { return s.run(s.file, IoAdvise{s.stateid}); }},
        {"WRITE", to_change, data, [](S s) { return s.run(s.file, Write{s.stateid, 9, {}, {bytes_of("x")}}); }},
        {"WRITE, bypassing", to_change, {file},
         [](S s) { return s.run(s.file, Write{bypass_stateid, 9, {}, {bytes_of("x")}}); }},
        {"SETATTR size", to_change, data, [](S s) { return s.run(s.file, SetAttr{s.stateid, size_value(0)}); }},
        {"ALLOCATE", to_change, data, [](S s) { return s.run(s.file, Allocate{s.stateid, 0, 99}); }},
        {"DEALLOCATE", to_change, data, [](S s) { return s.run(s.file, Deallocate{s.stateid, 0, 1}); }},
        {"COPY", to_change, data, [](S s) { return s.run(s.file, SaveFh{}, Copy{s.stateid, s.stateid, 0, 9, 2}); }},
        // Few file systems can clone.
        {"CLONE", to_change, data, [](S s) { return s.run(s.file, SaveFh{}, Clone{s.stateid, s.stateid, 0, 4096}); },
         {Status::ok, Status::notsupp}},

        {"READ of stripes", to_read, {striped_open}, [](S s) { return s.run(s.file, Read{s.stateid, 0, 9}); }},
        {"WRITE of stripes", to_change, {striped_open},
         [](S s) { return s.run(s.file, Write{s.stateid, 0, {}, {bytes_of("x")}}); }},
        {"LAYOUTGET to read", to_read, {striped_open},
         [](S s) { return s.run(s.file, layout_request(s.stateid, IoMode::read)); }},
        {"LAYOUTGET to write", to_change, {striped_open},
         [](S s) { return s.run(s.file, layout_request(s.stateid, IoMode::read_write)); }},
        {"LAYOUTCOMMIT", to_commit_layout, {layout},
         [](S s) { return s.run(s.file, LayoutCommit{0, to_the_end, false, s.stateid, {}, {}, LayoutType::files}); }},
        {"LAYOUTRETURN", nothing, {layout},
         [](S s) { return s.run(s.file, LayoutReturn{false, LayoutType::files, IoMode::any, LayoutReturn::Scope::file,
                                                     0, to_the_end, s.stateid}); }},
        {"LAYOUTERROR", nothing, {layout}, [](S s) { return s.run(s.file, LayoutError{0, 1, s.stateid}); }},
        {"LAYOUTSTATS", nothing, {layout}, [](S s) { return s.run(s.file, LayoutStats{0, 1, s.stateid}); }},
    };
    // clang-format on
    return table;
}

/// A metadata server asks for patience until it has heard from its data server.
Status patiently(const std::function<Status()>& call) {
    const auto deadline = std::chrono::steady_clock::now() + client::Channel::default_timeout;
    for (;;) {
        const Status status = call();
        const bool again = status == Status::delay || status == Status::layouttrylater;
        if (!again || std::chrono::steady_clock::now() > deadline) return status;
    }
}

Opened open_patiently(NfsClient& client, const Handle& folder, const Open& request) {
    NfsResult<Opened> opened;
    patiently([&] { return status_of(opened = client.open(folder, request)); });
    return must(opened);
}

/// A data server, and what makes another server its metadata server.
class DataServer {
public:
    DataServer() : server_([this](auto& settings) { become_store(settings); }) {}

    void stripe_data_export(config::Settings& settings) const {
        settings.pnfs.key_file = key_file();
        settings.data_servers = {{.name = "only", .tcp = server_.address()}};
        settings.exports[0].layout = config::Layout::striped;
        settings.exports[0].data_servers = {"only"};
    }

private:
    [[nodiscard]] std::string key_file() const { return key_folder_.path() + "/key"; }

    void become_store(config::Settings& settings) const {
        std::ofstream(key_file()) << std::string(32, 'k');
        ::chmod(key_file().c_str(), 0600);
        settings.pnfs.key_file = key_file();
        settings.store = {.path = std::exchange(settings.exports, {})[0].path};
    }

    TempDir key_folder_;
    NfsServer server_;
};

enum class Storage { plain, striped };

/// A server, and a client that has set a scene in its export "data" for each way to try each row.
class Stage {
public:
    using Choice = std::function<bool(const Row&, Holds)>;
    using Expectation = std::function<std::set<Status>(const Row&, const Scene&)>;

    explicit Stage(Storage storage = Storage::striped, const Choice& wanted = {})
        : data_server_(storage == Storage::striped ? std::make_unique<DataServer>() : nullptr),
          server([this](auto& settings) {
              if (data_server_) data_server_->stripe_data_export(settings);
          }),
          client(std::in_place, server) {
        for (const Row& row : rows()) {
            for (const Holds holds : row.holdings) {
                if (!wanted || wanted(row, holds)) tries.emplace_back(&row, set_scene(holds));
            }
        }
    }

    /// Runs every try. One that is refused must leave its folder as it was.
    void check(const Expectation& expected) {
        for (auto& [row, scene] : tries) {
            const auto before = survey(scene);
            const Status status = patiently([attempt = row->attempt, &tried = scene] { return attempt(tried); });
            CAPTURE(row->name, scene.holds, status);
            CHECK(expected(*row, scene).contains(status));
            if (status != Status::ok) CHECK(survey(scene) == before);
        }
    }

private:
    Scene set_scene(Holds holds) {
        Scene scene{&server, &*client, std::to_string(tries.size()), holds};
        const std::string file = scene.path + "/file";
        server.make_folder(scene.path, 0700);
        std::filesystem::create_symlink("file", server.path(scene.path + "/link"));
        scene.folder = client->find(scene.path);
        if (holds < Holds::striped_open) {
            // A file that a local process makes keeps its bytes here.
            server.write_file(file, "content", 0600);
            REQUIRE(::setxattr(server.path(file).c_str(), "user.key", "", 0, 0) == 0);
            scene.file = client->find(file);
        }
        if (holds >= Holds::open) take_state(scene);
        return scene;
    }

    void take_state(Scene& scene) {
        const std::uint32_t wish = scene.holds == Holds::delegation ? share::want_write_delegation : 0;
        const Opened opened =
            open_patiently(*client, scene.folder, creating(client->open_request("file", share::both | wish)));
        scene.file = opened.file;
        scene.stateid = scene.holds == Holds::delegation ? opened.delegation.stateid : opened.stateid;
        if (scene.holds == Holds::lock) {
            scene.stateid = must(client->call(scene.file, client->lock_request(opened, LockType::write, 0, 1)));
        } else if (scene.holds == Holds::layout) {
            scene.stateid = must(client->call(scene.file, layout_request(scene.stateid, IoMode::read_write))).stateid;
        }
        REQUIRE(scene.stateid != anonymous_stateid);
    }

    /// The size and ctime of all that a scene has. The server may stamp a striped file at any time.
    [[nodiscard]] std::vector<long> survey(const Scene& scene) const {
        std::vector<long> facts;
        for (const char* name : {"", "/link", "/file"}) {
            if (scene.holds >= Holds::striped_open || !server.has(scene.path + name)) continue;
            const struct stat found = server.stat_of(scene.path + name);
            facts.insert(facts.end(), {found.st_size, found.st_ctim.tv_sec, found.st_ctim.tv_nsec});
        }
        return facts;
    }

    std::unique_ptr<DataServer> data_server_;

public:
    NfsServer server;
    std::optional<NfsClient> client;
    std::vector<std::pair<const Row*, Scene>> tries;
};

bool has_only_handles(const Row& /*row*/, Holds holds) {
    return holds == Holds::folder || holds == Holds::file;
}

/// Tries `rules` after a reload, with the state from before it, and then on a server that starts with them.
void check_under(const NfsServer::Adjustment& rules, const Stage::Expectation& expected) {
    Stage reloaded;
    reloaded.server.reload(rules);
    reloaded.check(expected);

    INFO("after a start");
    Stage restarted(Storage::plain, has_only_handles);
    restarted.server.reload(rules);
    restarted.client.reset();
    restarted.server.restart();
    restarted.client.emplace(restarted.server);
    restarted.check(expected);
}

std::set<Status> refused_to_a_stranger(const Row& row, const Scene& /*scene*/) {
    return row.needs.users_rights ? std::set{Status::access, Status::perm, Status::layoutunavailable} : row.usual;
}

/// An operation's number, with no arguments.
struct Bare {
    static inline Op op;
    using Response = Nothing;
    static void fields(auto& /*io*/, auto& /*self*/) {}
};

TEST_CASE("the table has every operation that the server has, and each works when no rule is in the way") {
    Stage stage;
    stage.check([](const Row& row, const Scene& /*scene*/) { return row.usual; });

    std::set<Op> tried;
    for (const auto& [row, scene] : stage.tries) tried.insert(scene.tried);
    for (std::uint32_t number = 0; number < static_cast<std::uint32_t>(Op::illegal); ++number) {
        Bare::op = Op{number};
        if (tried.contains(Bare::op) || ops::find_operation(Bare::op, 2) == nullptr) continue;
        INFO(name_of(Bare::op) << " needs a row");
        CHECK(stage.client->status(stage.tries.back().second.file, Bare{}) == Status::notsupp);
    }
}

TEST_CASE("a read-only export refuses every change, and nothing else") {
    check_under([](auto& settings) { settings.exports[0].read_only = true; },
                [](const Row& row, const Scene& /*scene*/) {
                    return row.needs.writable_export ? std::set{Status::rofs} : row.usual;
                });
}

TEST_CASE("squashed root has a stranger's rights in every operation", "[.root]") {
    check_under([](auto& settings) { settings.exports[0].root_squash = true; }, refused_to_a_stranger);
}

TEST_CASE("another user gains nothing in any operation from the owner's handles and stateids", "[.root]") {
    Stage stage;
    stage.client->act_as(1002);
    stage.check(refused_to_a_stranger);
}

TEST_CASE("no operation reaches an export that is closed to the client") {
    const auto [refusal, close] = GENERATE(table<Status, NfsServer::Adjustment>({
        {Status::access, [](config::Settings& settings) { list_only_another_host(settings.exports[0]); }},
        {Status::perm, [](config::Settings& settings) { settings.exports[0].secure_ports = true; }},
        {Status::stale, [](config::Settings& settings) { settings.exports.erase(settings.exports.begin()); }},
    }));
    check_under(close, [refusal = refusal](const Row& row, const Scene& scene) {
        if (scene.holds == Holds::session) return row.usual;
        const bool names_removed_export = refusal == Status::stale && row.name == "LOOKUP from the top";
        return std::set{names_removed_export ? Status::noent : refusal};
    });
}

TEST_CASE("a host that no export lists is refused every operation, even in the session that it has") {
    Stage stage;
    stage.server.reload([](auto& settings) { std::ranges::for_each(settings.exports, list_only_another_host); });
    stage.check([](const Row& /*row*/, const Scene& /*scene*/) { return std::set{Status::access}; });
}

TEST_CASE("no operation takes another client's open, lock, delegation or layout") {
    Stage stage(Storage::striped, [](const Row& /*row*/, Holds holds) { return holds >= Holds::open; });
    NfsClient other(stage.server);
    for (auto& [row, scene] : stage.tries) scene.client = &other;
    stage.check([](const Row& /*row*/, const Scene& scene) {
        return std::set{scene.tried == Op::layoutcommit ? Status::badlayout : Status::bad_stateid};
    });

    must(other.call(LayoutReturn{false, LayoutType::files, IoMode::any, LayoutReturn::Scope::all}));
    for (const auto& [row, scene] : stage.tries) {
        CHECK(test_stateid(other, scene.stateid) == Status::bad_stateid);
        CHECK(other.status(FreeStateid{scene.stateid}) == Status::bad_stateid);
        CHECK(test_stateid(*stage.client, scene.stateid) == Status::ok);
    }
    CHECK_FALSE(stage.client->has_callback());
}

TEST_CASE("each change of the rules recalls delegations and layouts, whose holders work without asking") {
    const auto [giving_up, rule] = GENERATE(table<std::string_view, bool config::Export::*>({
        {"DELEGRETURN", &config::Export::read_only},
        {"DELEGRETURN", &config::Export::secure_ports},
        {"LAYOUTRETURN", &config::Export::root_squash},
    }));
    const auto change = [rule = rule](config::Export& rules) { rules.*rule = true; };
    Stage stage(giving_up == "LAYOUTRETURN" ? Storage::striped : Storage::plain,
                [name = giving_up](const Row& row, Holds /*holds*/) { return row.name == name; });
    stage.server.reload([&](auto& settings) { change(settings.exports[1]); });
    CHECK_FALSE(stage.client->has_callback());
    stage.server.reload([&](auto& settings) { change(settings.exports[0]); });
    CHECK(stage.client->has_callback());
}

TEST_CASE("a client loses at once all its state in an export that it can no longer name") {
    const bool removed = GENERATE(false, true);
    Stage stage(Storage::striped, [](const Row& row, Holds holds) {
        return holds >= Holds::open && (row.name == "READ" || row.name == "LAYOUTRETURN");
    });
    NfsClient& client = *stage.client;
    const Opened elsewhere = must(client.open(client.find_export("other"), creating(client.open_request("file"))));
    stage.server.reload([&](auto& settings) {
        list_only_another_host(settings.exports[0]);
        settings.exports[1].read_only = true;
        if (removed) settings.exports.erase(settings.exports.begin());
    });
    for (const auto& [row, scene] : stage.tries) {
        const Status ended = scene.holds == Holds::delegation ? Status::deleg_revoked : Status::bad_stateid;
        CHECK(test_stateid(client, scene.stateid) == ended);
    }
    CHECK(test_stateid(client, elsewhere.stateid) == Status::ok);
}

/// Makes a scene's file anew, for anyone to read, and gives `holder` a delegation or else a layout of it.
void lend_file(Scene& scene, NfsClient& holder, bool by_layout) {
    const Values mode = mode_value(0644);
    const std::uint32_t access = share::read | (by_layout ? 0 : share::want_read_delegation);
    std::filesystem::remove(scene.server->path(scene.path + "/file"));
    const Opened opened = open_patiently(holder, scene.folder, creating(holder.open_request("file", access), {}, mode));
    scene.file = opened.file;
    if (by_layout) must(holder.call(scene.file, layout_request(opened.stateid, IoMode::read)));
    REQUIRE((by_layout || opened.delegation.type == DelegationType::read));
}

TEST_CASE("a user who is refused a change costs no client its delegation or layout", "[.root]") {
    const auto [by_layout, sticky] = GENERATE(table<bool, bool>({{false, false}, {false, true}, {true, false}}));
    std::set<std::string_view> allowed;
    if (sticky) allowed = {"CREATE", "OPEN to create"};
    if (sticky && std::ifstream("/proc/sys/fs/protected_hardlinks").get() != '1') allowed.insert("LINK");
    Stage stage(by_layout ? Storage::striped : Storage::plain, [&](const Row& row, Holds holds) {
        return row.needs.writable_export && has_only_handles(row, holds) && !allowed.contains(row.name);
    });
    NfsClient holder(stage.server);
    for (auto& [row, scene] : stage.tries) {
        ::chmod(stage.server.path(scene.path).c_str(), sticky ? 01777 : 0755);
        lend_file(scene, holder, by_layout);
    }

    stage.client->act_as(1002);
    stage.check([striped = by_layout](const Row& /*row*/, const Scene& scene) {
        const bool copies_stripes = striped && (scene.tried == Op::copy || scene.tried == Op::clone);
        return copies_stripes ? std::set{Status::notsupp} : std::set{Status::access, Status::perm};
    });
    must(stage.client->call(stage.tries[0].second.file, SetAttr{}));
    CHECK_FALSE(holder.has_callback());
}

/// Runs the stateless tries with something that `make` puts in the place of each file.
void try_on_special_file(Status refusal, const std::function<void(const std::string& path)>& make) {
    Stage stage(Storage::plain, has_only_handles);
    for (auto& [row, scene] : stage.tries) {
        std::filesystem::remove(stage.server.path(scene.path + "/file"));
        make(stage.server.path(scene.path + "/file"));
        scene.file = stage.client->find(scene.path + "/file");
    }
    stage.check([&](const Row& row, const Scene& scene) -> std::set<Status> {
        const std::set needs_bytes{Op::read, Op::write, Op::commit, Op::lockt, Op::open};
        const std::set xattr_ops{Op::getxattr, Op::setxattr, Op::removexattr};
        if (scene.tried == Op::copy || scene.tried == Op::clone) return {Status::wrong_type};
        if (xattr_ops.contains(scene.tried)) return {Status::perm, Status::noxattr};
        const bool opens = row.holdings == any_way_to_data || needs_bytes.contains(scene.tried);
        return opens && row.name != "OPEN to create" ? std::set{refusal} : row.usual;
    });
}

TEST_CASE("no operation opens a FIFO") {
    std::vector<UniqueFd> readers;
    try_on_special_file(Status::wrong_type, [&](const std::string& path) {
        REQUIRE(::mkfifo(path.c_str(), 0600) == 0);
        readers.emplace_back(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    });
    // A reader would have waited for ever, and a writer leaves a hang-up behind.
    for (const UniqueFd& reader : readers) {
        pollfd news{reader.get(), POLLIN};
        CHECK(::poll(&news, 1, 0) == 0);
    }
}

TEST_CASE("no operation opens a device", "[.root]") {
    // No driver has this number, which is kept for experiments, so an open would fail with NXIO.
    const dev_t unassigned = makedev(60, 0);
    const mode_t type = GENERATE(S_IFCHR, S_IFBLK);
    try_on_special_file(Status::wrong_type,
                        [&](const std::string& path) { REQUIRE(::mknod(path.c_str(), type | 0600, unassigned) == 0); });
}

TEST_CASE("no operation follows a symlink") {
    const TempDir outside;
    const std::string secret = outside.path() + "/secret";
    std::ofstream(secret) << "secret";
    const auto stamp = [&] {
        struct stat found {};
        ::stat(secret.c_str(), &found);
        return std::pair(found.st_ctim.tv_sec, found.st_ctim.tv_nsec);
    };
    const auto before = stamp();
    try_on_special_file(Status::symlink,
                        [&](const std::string& path) { std::filesystem::create_symlink(secret, path); });
    CHECK(stamp() == before);
}

}  // namespace
}  // namespace sluice::nfs4::protocol_test
