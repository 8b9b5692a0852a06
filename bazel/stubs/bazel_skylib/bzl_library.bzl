"""Bazel 7's own Java toolchains load this rule, which only groups files."""

def bzl_library(name, visibility = None, **_kwargs):
    native.filegroup(name = name, visibility = visibility)
