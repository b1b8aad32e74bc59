#include "tests/support/nfs_server.h"

#include <fstream>

#include "nfs4/ops/server.h"
#include "transport/tcp/requester.h"

namespace sluice::test {

namespace files = std::filesystem;

NfsServer::NfsServer(const Adjustment& adjust) {
    settings_.server = {.state_dir = folder_.path() + "/state", .lease = lease, .reactors = 2, .workers = 4};
    settings_.tcp.listen = Address::parse("127.0.0.1");
    settings_.rdma.listen.reset();
    for (const std::string name : {"data", "other"}) {
        const std::string path = folder_.path() + "/" + name;
        files::create_directory(path);
        files::permissions(path, files::perms::all);
        settings_.exports.push_back({.name = name, .path = path, .root_squash = false, .secure_ports = false});
    }
    if (adjust) adjust(settings_);
    start();
}

void NfsServer::reload(const Adjustment& adjust) {
    adjust(settings_);
    instance_->reload(settings_);
}

void NfsServer::restart() {
    instance_.reset();
    start();
}

void NfsServer::crash_and_restart() {
    const std::string snapshot = folder_.path() + "/snapshot";
    files::copy(settings_.server.state_dir, snapshot, files::copy_options::recursive);
    instance_.reset();
    files::remove_all(settings_.server.state_dir);
    files::rename(snapshot, settings_.server.state_dir);
    start();
}

void NfsServer::pass(Duration time) {
    clock_.advance(time);
    instance_->tick();
}

nfs4::client::Channel NfsServer::connect(std::uint32_t minor_version, bool privileged_port) const {
    auto requester = tcp::connect(address(), {.privileged_port = privileged_port});
    if (!requester) throw std::system_error(std::make_error_code(requester.error()), "connecting");
    nfs4::client::Channel channel(std::move(*requester), minor_version);
    channel.act_as(::geteuid(), ::getegid());
    return channel;
}

bool NfsServer::in_grace() const {
    return nfs().in_grace();
}

std::string NfsServer::path(std::string_view name) const {
    return folder_.path() + "/data/" + std::string(name);
}

void NfsServer::write_file(std::string_view name, std::string_view content, mode_t mode) const {
    std::ofstream(path(name), std::ios::binary) << content;
    files::permissions(path(name), static_cast<files::perms>(mode));
}

void NfsServer::make_folder(std::string_view name, mode_t mode) const {
    files::create_directory(path(name));
    files::permissions(path(name), static_cast<files::perms>(mode));
}

std::string NfsServer::read_file(std::string_view name) const {
    std::string content(files::file_size(path(name)), '\0');
    std::ifstream(path(name), std::ios::binary).read(content.data(), static_cast<std::streamsize>(content.size()));
    return content;
}

bool NfsServer::has(std::string_view name) const {
    return files::exists(files::symlink_status(path(name)));
}

struct stat NfsServer::stat_of(std::string_view name) const {
    struct stat found {};
    if (::lstat(path(name).c_str(), &found) != 0) throw std::system_error(errno, std::generic_category(), path(name));
    return found;
}

}  // namespace sluice::test
