#include <sys/resource.h>

#include "tests/fs/served.h"

namespace sluice::test {

TEST_CASE("a handle survives a restart and renames by a local process") {
    Served served(GENERATE(modes()));
    served.put("a/b/file", "text");
    const auto file = handle_of(served.find("a/b/file"));
    const auto directory = handle_of(served.find("a/b"));
    const std::uint64_t id = served.table->exports()[0]->id();
    const std::uint64_t verifier = served.table->write_verifier();
    CHECK(file.size() <= 64);

    const auto still_works = [&] {
        served.restart();
        CHECK(read_all(*must(must(served.table->resolve(file, allowed))->open(false, allowed))) == "text");
        CHECK(S_ISDIR(must(served.stat(directory)).mode));
    };
    still_works();
    CHECK(served.table->exports()[0]->id() == id);
    CHECK(served.table->write_verifier() != verifier);
    host::rename(served.path("a/b/file"), served.path("a/b/renamed"));
    still_works();
    host::rename(served.path("a"), served.path("z"));
    still_works();
    served.put("far/away/other");
    host::rename(served.path("z/b/renamed"), served.path("far/away/file"));
    still_works();
    served.table.reset();
    host::remove(served.outside("state/names.db"));
    still_works();
    CHECK(handle_of(served.find("far/away/file")) == file);
}

TEST_CASE("a deleted file's handle never reaches the file that takes its name and inode number") {
    Served served(GENERATE(modes()));
    served.put("file", "old");
    const auto old = handle_of(served.find("file"));
    const FileKey old_key = served.find("file")->key();
    served.idle();
    host::remove(served.path("file"));
    served.put("file", "new");
    CHECK(error_of(served.stat(old)) == stale);
    CHECK(served.find("file")->key() != old_key);
    CHECK(error_of(served.stat(old)) == stale);
    served.restart();
    CHECK(error_of(served.stat(old)) == stale);
}

TEST_CASE("forged, truncated and other servers' handles are refused") {
    Served served(GENERATE(modes()));
    served.put("file");
    const auto genuine = handle_of(served.find("file"));
    const auto refused = [&](Bytes handle) {
        return error_of(served.table->resolve(handle, allowed)) == std::errc::bad_message;
    };
    for (std::size_t bit = 0; bit < genuine.size() * 8; ++bit) {
        auto forged = genuine;
        forged[bit / 8] ^= std::byte(1U << (bit % 8));
        CHECK(refused(forged));
    }
    auto padded = genuine;
    padded.resize(200);
    for (std::size_t size = 0; size <= padded.size(); ++size) {
        CHECK(refused(Bytes(padded).first(size)) == (size != genuine.size()));
    }
    served.secret = "another";
    served.restart();
    CHECK(refused(genuine));
}

TEST_CASE("a reload keeps, adds and removes exports, or changes nothing") {
    Served served(GENERATE(modes()));
    served.put("inner/file");
    const auto file = handle_of(served.find("inner/file"));
    Export* const data = served.table->exports()[0];

    served.exports[0].read_only = true;
    served.exports.insert(served.exports.begin(), {.name = "inner", .path = served.outside("nowhere")});
    CHECK_THROWS_WITH(served.table->reload(served.exports), Catch::Contains("export.inner.path"));
    CHECK_FALSE(data->rules().read_only);

    served.exports[0].path = served.path("inner");
    served.table->reload(served.exports);
    REQUIRE(served.table->exports().size() == 2);
    CHECK(served.table->exports()[0] == data);
    CHECK(data->rules().read_only);
    const auto through_inner = handle_of(served.find("file", 1));
    CHECK(&must(served.table->resolve(file, allowed))->exported() == data);
    CHECK(must(served.table->resolve(through_inner, allowed))->exported().rules().name == "inner");
    CHECK(error_of(served.root()->link(served.owner, "link", *served.find("file", 1))) == std::errc::cross_device_link);
    CHECK(error_of(served.root(1)->rename(served.owner, "file", *served.root(), "x")) == std::errc::cross_device_link);

    // The name goes to another directory of the same file system.
    served.table->reload({{.name = "data", .path = served.path("inner")}});
    CHECK(error_of(served.stat(file)) == stale);
    CHECK(error_of(served.stat(through_inner)) == stale);
    served.table->reload(served.exports);
    CHECK(served.stat(file));
}

TEST_CASE("no name or symlink leads out of the export") {
    Served served(GENERATE(modes()));
    const NodeRef root = served.root();
    served.put("../secret", "secret", 0600);
    served.put("a/file");
    for (const std::string_view name : {"..", ".", "", "../secret", "a/file", "/"}) {
        CHECK(error_of(root->lookup(served.owner, name)) == std::errc::invalid_argument);
        CHECK(error_of(root->create(served.owner, name, {})) == std::errc::invalid_argument);
        CHECK(error_of(root->remove(served.owner, name)) == std::errc::invalid_argument);
        CHECK(error_of(root->rename(served.owner, "a", *root, name)) == std::errc::invalid_argument);
    }
    CHECK(error_of(root->lookup(served.owner, {"a\0b", 3})) == std::errc::invalid_argument);
    CHECK(error_of(root->lookup(served.owner, std::string(256, 'n'))) == std::errc::filename_too_long);
    CHECK(must(root->parent(served.owner)) == nullptr);
    CHECK(must(served.find("a")->parent(served.owner)) == root);

    const NodeRef swapped = served.find("a/file");
    served.idle();
    host::remove_all(served.path("a"));
    host::create_directory_symlink("..", served.path("a"));
    host::create_symlink("../secret", served.path("link"));
    host::create_symlink("../planted", served.path("dangling"));
    CHECK(error_of(swapped->open(false, allowed)) == stale);
    CHECK(error_of(served.find("a")->lookup(served.owner, "secret")) == std::errc::not_a_directory);
    CHECK(error_of(served.find("a")->create(served.owner, "planted", {})) == std::errc::not_a_directory);
    CHECK(error_of(root->create(served.owner, "dangling", {})) == std::errc::file_exists);

    const NodeRef link = served.find("link");
    CHECK(must(link->link_target()) == "../secret");
    CHECK_FALSE(link->open(false, allowed));
    CHECK_FALSE(link->set_xattr(served.owner, "name", bytes_of("value"), 0));
    must(link->change(served.owner, {.mode = 0777, .modified = timespec{5, 0}}));
    must(root->link(served.owner, "second", *link));
    CHECK(host::is_symlink(served.path("second")));
    struct stat secret {};
    ::stat(served.outside("secret").c_str(), &secret);
    CHECK(secret.st_mode == (S_IFREG | 0600));
    CHECK(secret.st_mtime != 5);
    CHECK(must(link->stat(allowed)).modified.tv_sec == 5);
}

TEST_CASE("a directory that is moved out of the export goes stale, with all below it") {
    Served served(GENERATE(modes()));
    served.put("a/b/c/file");
    const NodeRef held = served.find("a/b/c");
    const auto moved = handle_of(served.find("a/b"));
    host::rename(served.path("a/b"), served.path("b"));
    CHECK(must(must(held->parent(served.owner))->parent(served.owner)) == served.root());

    // To the same depth as before.
    host::rename(served.path("b"), served.outside("state/b"));
    if (GENERATE(false, true)) served.idle();
    CHECK(error_of(served.table->resolve(moved, allowed)) == stale);
    CHECK(error_of(served.table->resolve(held->handle(), allowed)) == stale);
    CHECK_FALSE(served.table->resolve(held->handle(), forbidden));
    CHECK(error_of(held->parent(served.owner)) == stale);
    CHECK(error_of(held->create(served.owner, "new", {})) == stale);
    CHECK(error_of(held->remove(served.owner, "file")) == stale);
    CHECK(error_of(held->list(served.owner, 0, [](Node::Entry&) { return true; })) == stale);

    host::rename(served.outside("state/b"), served.path("back"));
    CHECK(served.stat(held->handle()));
}

TEST_CASE("a tree deeper than a path can name is served") {
    Served served(GENERATE(modes()));
    const std::string name(250, 'n');
    std::vector<std::vector<std::byte>> handles{handle_of(served.root())};
    while (handles.size() < 20) {
        const NodeRef directory = must(served.table->resolve(handles.back(), allowed));
        handles.push_back(handle_of(must(directory->create(served.owner, name, {.type = S_IFDIR})).node));
    }
    served.restart();
    for (handles.pop_back(); !handles.empty(); handles.pop_back()) {
        must(must(served.table->resolve(handles.back(), allowed))->remove(served.owner, name));
    }
    CHECK(host::is_empty(served.path()));
}

TEST_CASE("more files than descriptors are served, and opens stop short of the limit") {
    Served served(GENERATE(modes()));
    constexpr int files = 300;
    for (int index = 0; index < files; ++index) served.put(std::to_string(index), std::to_string(index));
    rlimit original{};
    ::getrlimit(RLIMIT_NOFILE, &original);
    const rlimit tight{128, original.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &tight);
    served.restart();
    ::setrlimit(RLIMIT_NOFILE, &original);

    std::vector<NodeRef> nodes;
    nodes.reserve(files);
    for (int index = 0; index < files; ++index) nodes.push_back(served.find(std::to_string(index)));
    for (int index = 0; index < files; ++index) {
        CHECK(read_all(*must(nodes[index]->borrow(false, allowed))) == std::to_string(index));
    }
    CHECK(eventually([&] { return served.descriptors_on("") <= 32; }));
    served.idle();
    CHECK(served.descriptors_on("") == 0);

    std::vector<OpenFileRef> opens;
    while (const Result<OpenFileRef> file = nodes.at(opens.size())->open(false, allowed)) opens.push_back(*file);
    CHECK(opens.size() == 80);
    CHECK(error_of(nodes.back()->open(false, allowed)) == std::errc::too_many_files_open);
}

TEST_CASE("a damaged index stops start-up and is left as it is") {
    Served served(Mode::unprivileged);
    served.table.reset();
    const std::string name = GENERATE("names.db", "owners.db");
    const std::string junk(8192, 'x');
    std::ofstream(served.outside("state/" + name)) << junk;
    CHECK_THROWS_WITH(served.restart(), Catch::Contains(name));
    CHECK(host::file_size(served.outside("state/" + name)) == junk.size());
}

}  // namespace sluice::test
