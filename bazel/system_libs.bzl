"""@sys: the libraries and tools that the distribution installed, found through pkg-config.

For a cross build, SYS_ROOT is a directory with the target's packages unpacked, and SYS_TRIPLE the target's name.
"""

_REMEDY = "Run ./dev build, which installs what the build needs."

# These stay shared even when a static library needs them: the toolchain's, and OpenSSL, so that its updates apply.
_ALWAYS_SHARED = ["-latomic", "-lc", "-lcrypto", "-ldl", "-lm", "-lpthread", "-lrt", "-lssl"]

def _pkg_config(ctx, options, modules, prefix):
    if not modules:
        return []
    root, environment = ctx.os.environ.get("SYS_ROOT"), {}
    if root:
        directories = ["usr/lib/" + ctx.os.environ["SYS_TRIPLE"], "usr/lib", "usr/share"]
        environment["PKG_CONFIG_LIBDIR"] = ":".join(["%s/%s/pkgconfig" % (root, each) for each in directories])
    result = ctx.execute(["pkg-config"] + options + modules, environment = environment)
    if result.return_code:
        fail("%s%s" % (result.stderr, _REMEDY))
    words = result.stdout.replace("\n", " ").split(" ")
    return {word: None for word in words if word.startswith(prefix)}.keys()

def _library(ctx, name, spec, static):
    modules = [word for word in spec.split(" ") if not word.startswith("-l")]
    libs = [word for word in spec.split(" ") if word.startswith("-l")]
    libs += _pkg_config(ctx, ["--libs"] + (["--static"] if static else []), modules, "-l")
    if static:
        archives = [lib if lib in _ALWAYS_SHARED else "-l:lib%s.a" % lib[2:] for lib in libs]
        libs = ["-Wl,--start-group"] + archives + ["-Wl,--end-group"]
    defines = [word[2:] for word in _pkg_config(ctx, ["--cflags"], modules, "-D")]
    return "cc_library(name = %r, defines = %r, linkopts = %r)" % (name, defines, libs + ["-pthread"])

def _system_libs(ctx):
    lines = ['package(default_visibility = ["//visibility:public"])', "exports_files(%r)" % ctx.attr.files.keys()]
    lines += [_library(ctx, name, spec, False) for name, spec in ctx.attr.shared.items()]
    lines += [_library(ctx, name, spec, True) for name, spec in ctx.attr.static.items()]
    for name, path in ctx.attr.files.items():
        if not ctx.path(path).exists:
            fail("%s is missing. %s" % (path, _REMEDY))
        ctx.symlink(path, name)
    ctx.file("BUILD.bazel", "\n".join(lines) + "\n")

system_libs = repository_rule(
    implementation = _system_libs,
    attrs = {
        "files": attr.string_dict(doc = "Target name to absolute path."),
        "shared": attr.string_dict(doc = "Target name to pkg-config modules and -l words, linked dynamically."),
        "static": attr.string_dict(doc = "The same, linked statically."),
    },
    environ = ["SYS_ROOT", "SYS_TRIPLE"],
    local = True,
)
