"""How memd's C++ and protobuf targets are built."""

# Generated code is built without these.
_WARNINGS = ["-Wall", "-Wextra", "-Werror"]
_TUNED = ["-O3", "-DMEMD_TUNED", "-fomit-frame-pointer"]

def memd_library(name, srcs = None, hdrs = None, hot = False, deps = [], **kwargs):
    """A library; by default of NAME.cc and NAME.h, whichever exist. A `hot` one has loops that are worth vectorizing."""
    native.cc_library(
        name = name,
        srcs = native.glob([name + ".cc"]) if srcs == None else srcs,
        hdrs = native.glob([name + ".h"]) if hdrs == None else hdrs,
        copts = _WARNINGS + (select({"//bazel:sanitized": [], "//conditions:default": _TUNED}) if hot else []),
        deps = deps + (["//base:hot"] if hot else []),
        **kwargs
    )

def memd_binary(name, **kwargs):
    native.cc_binary(name = name, copts = _WARNINGS, **kwargs)

def memd_test(name, deps, srcs = None, size = "medium", **kwargs):
    """A GoogleTest program; by default of NAME.cc. Optimizing test bodies would only slow the build."""
    native.cc_test(
        name = name,
        srcs = srcs or [name + ".cc"],
        copts = _WARNINGS + ["-O0", "-U_FORTIFY_SOURCE"],
        deps = deps + ["@sys//:gtest_main"],
        size = size,
        **kwargs
    )

def memd_fuzzer(name, deps):
    """NAME.cc as a program of libFuzzer's, which only Clang can link. Any build checks that it compiles."""
    native.cc_library(
        name = name + "_code",
        srcs = [name + ".cc"],
        copts = _WARNINGS + ["-O0", "-U_FORTIFY_SOURCE"],
        deps = deps + ["//test/fuzz:fuzzer"],
        alwayslink = True,
    )
    native.cc_binary(name = name, linkopts = ["-fsanitize=fuzzer"], tags = ["manual"], deps = [name + "_code"])

def memd_proto(name, imports = [], services = False, alwayslink = False):
    """From NAME.proto, the messages as :NAME and, with `services`, the gRPC stubs as :NAME_grpc.

    Args:
      name: the file's name without its extension.
      imports: the names of the files in this package that it imports, directly or not.
      services: whether to generate gRPC stubs.
      alwayslink: keeps the descriptors even if no code uses them, for reflection.
    """
    command = "$(location @sys//:protoc) -I. -I$(GENDIR) -I/usr/include --cpp_out=$(GENDIR)"
    outs = [name + ".pb.h", name + ".pb.cc"]
    if services:
        command += " --grpc_out=$(GENDIR) --plugin=protoc-gen-grpc=$(location @sys//:grpc_cpp_plugin)"
        outs += [name + ".grpc.pb.h", name + ".grpc.pb.cc"]
        native.cc_library(name = name + "_grpc", srcs = [outs[3]], hdrs = [outs[2]], deps = [name, "@sys//:grpc"])
    native.genrule(
        name = name + "_protoc",
        srcs = [file + ".proto" for file in [name] + imports],
        outs = outs,
        tools = ["@sys//:protoc", "@sys//:grpc_cpp_plugin"],
        cmd = "%s %s/%s.proto" % (command, native.package_name(), name),
    )
    native.cc_library(
        name = name,
        srcs = [outs[1]],
        hdrs = [outs[0]],
        deps = imports + ["@sys//:protobuf"],
        alwayslink = alwayslink,
    )
