workspace(name = "memd")

load("//bazel:system_libs.bzl", "system_libs")

# See bazel/stubs/README.md.
[local_repository(
    name = name,
    path = "bazel/stubs/" + name,
) for name in [
    "bazel_skylib",
    "remote_coverage_tools",
    "rules_cc",
    "rules_java",
    "rules_python",
]]

system_libs(
    name = "sys",
    files = {
        "grpc_cpp_plugin": "/usr/bin/grpc_cpp_plugin",
        "protoc": "/usr/bin/protoc",
    },
    shared = {
        "cli11": "CLI11",
        "dw": "libdw",
        "elf": "libelf",  # Debian 13's archive lacks parts of itself.
        "httplib": "cpp-httplib",
        "json": "nlohmann_json",
        "prometheus": "prometheus-cpp-core",
        "spdlog": "spdlog",
    },
    # Loading gRPC and Abseil as a hundred shared libraries takes longer than answering a small query.
    static = {
        "absl": "absl_btree absl_cleanup absl_flat_hash_map absl_flat_hash_set absl_status absl_statusor absl_str_format absl_strings absl_synchronization absl_time",
        "deflate": "libdeflate",
        "grpc": "grpc++ protobuf re2",
        "grpc_reflection": "-lgrpc++_reflection grpc++ protobuf re2",
        "gtest": "gmock",
        "gtest_main": "gmock_main",
        "iberty": "-liberty",
        "lzma": "liblzma",
        "ncurses": "ncursesw",
        "protobuf": "protobuf",
        "re2": "re2",
        "seccomp": "libseccomp",
        "zlib": "zlib",
        "zstd": "libzstd",
    },
)
