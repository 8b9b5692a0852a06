#include "daemon/kernel/container_names.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <re2/re2.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <climits>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"

namespace memd {
namespace {

using Json = nlohmann::json;

// Between the fields of the file of names. No name has one.
constexpr absl::string_view kSeparator("\0", 1);

Json ReadJson(const std::string& path) {
  return Json::parse(ReadText(path).value_or(""), nullptr, /*allow_exceptions=*/false);
}

std::string TextAt(const Json& json, const char* pointer) {
  const Json::json_pointer at(pointer);
  return json.contains(at) && json[at].is_string() ? json[at].get<std::string>() : "";
}

std::string DockerName(const std::string& root, const std::string& id) {
  const Json config = ReadJson(absl::StrCat(root, "/var/lib/docker/containers/", id, "/config.v2.json"));
  return std::string(absl::StripPrefix(TextAt(config, "/Name"), "/"));
}

// Podman and CRI-O list their containers in a directory that is named for the storage driver.
std::string PodmanName(const std::string& root, const std::string& id) {
  const std::string storage = root + "/var/lib/containers/storage/";
  for (const std::string& directory : ListDirectory(storage)) {
    if (!absl::EndsWith(directory, "-containers")) continue;
    for (const char* file : {"/containers.json", "/volatile-containers.json"}) {
      for (const Json& container : ReadJson(absl::StrCat(storage, directory, file))) {
        if (TextAt(container, "/id") == id) return TextAt(container, "/names/0");
      }
    }
  }
  return "";
}

// Finds the entry of `directory` whose name ends in `ending`, and splits the rest of that name at its underscores.
std::vector<std::string> FindEntry(const std::string& directory, const std::string& ending) {
  for (const std::string& name : ListDirectory(directory)) {
    if (absl::EndsWith(name, ending)) return absl::StrSplit(absl::StripSuffix(name, ending), '_');
  }
  return {};
}

// The process chooses what is at that path. So no link is followed, and only a regular file is opened for reading.
std::string HostNameOf(const std::string& root, uint32_t pid) {
  const absl::StatusOr<Fd> its_root = Open(absl::StrCat(root, "/proc/", pid, "/root"), O_PATH | O_DIRECTORY);
  if (!its_root.ok()) return "";
  const open_how how{.flags = O_PATH | O_CLOEXEC, .mode = 0, .resolve = RESOLVE_NO_SYMLINKS};
  const Fd handle(static_cast<int>(syscall(SYS_openat2, its_root->get(), "etc/hostname", &how, sizeof(how))));
  const struct stat status = StatusOf(handle);
  std::array<char, HOST_NAME_MAX + 1> text{};
  if (!S_ISREG(status.st_mode) || status.st_size == 0 || status.st_size > std::ssize(text)) return "";
  const absl::StatusOr<Fd> file = Open(PathOf(handle), O_RDONLY | O_NONBLOCK);
  const size_t size = file.ok() ? CheckedSize(read(file->get(), text.data(), text.size())).value_or(0) : 0;
  return std::string(absl::StripSuffix({text.data(), size}, "\n"));
}

// "train-3-x2k4p" may be a pod of the Job "train" or of the DaemonSet "train-3". Only the Job's has the host name
// "train-3". In the name of a pod, but not of its host, a long Job's name is cut.
bool IsIndexedJob(const std::string& root, uint32_t pid, const std::string& pod) {
  static const RE2& indexed = *new RE2(R"((.+)(-\d+)-\w{5})");
  std::string job;
  std::string index;
  if (!RE2::FullMatch(pod, indexed, &job, &index)) return false;
  const std::string host = HostNameOf(root, pid);
  return host != pod && host.starts_with(job) && host.ends_with(index);
}

// The kubelet keeps /var/log/pods/NAMESPACE_POD_UID and /var/log/containers/POD_NAMESPACE_CONTAINER-ID.log.
ContainerNames NamePod(const std::string& root, const ContainerIds& ids) {
  ContainerNames names;
  if (const auto log = FindEntry(root + "/var/log/containers", "-" + ids.container_id + ".log"); log.size() == 3) {
    names = {log[1], log[0], log[2]};
  } else if (const auto logs = FindEntry(root + "/var/log/pods", "_" + ids.pod_uid); logs.size() == 2) {
    names = {logs[0], logs[1], ""};
  }
  names.is_indexed_job = IsIndexedJob(root, ids.pid, names.pod);
  return names;
}

ContainerNames Find(const std::string& root, const ContainerIds& ids) {
  if (!ids.pod_uid.empty()) return NamePod(root, ids);
  const std::string name = DockerName(root, ids.container_id);
  return {"", "", name.empty() ? PodmanName(root, ids.container_id) : name};
}

}  // namespace

ContainerIds ContainerIds::Parse(absl::string_view text, uint32_t pid) {
  const std::pair<std::string, std::string> ids = absl::StrSplit(text, absl::MaxSplits('/', 1));
  return {ids.first, ids.second, pid};
}

ContainerNames ContainerNames::Read(const Fd& file) {
  const std::vector<std::string> fields = absl::StrSplit(ReadAll(file).value_or(""), kSeparator);
  if (fields.size() != 4) return {};
  return {fields[0], fields[1], fields[2], !fields[3].empty()};
}

absl::StatusOr<Fd> OpenContainerNamesUnder(const std::string& root, const ContainerIds& ids) {
  // The ids become parts of paths, and come from the process that listens.
  static const RE2& well_formed = *new RE2("[0-9a-f-]*/[0-9a-f]*");
  if (!RE2::FullMatch(ids.Text(), well_formed)) return ErrnoStatus(EINVAL, "a container's id");
  const ContainerNames names = Find(root, ids);
  ASSIGN_OR_RETURN(Fd file, CheckedFd(memfd_create("container-names", MFD_CLOEXEC), "memfd_create"));
  const std::array<std::string, 4> fields = {names.pod_namespace, names.pod, names.container,
                                             names.is_indexed_job ? "indexed" : ""};
  RETURN_IF_ERROR(WriteAll(file, absl::StrJoin(fields, kSeparator)));
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

}  // namespace memd
