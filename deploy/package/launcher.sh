#!/bin/sh
# Runs the program of this name with the libraries and the loader that came with it, whichever glibc the host has.
path=$(readlink -f "$0")
root=${path%/*/*}
name=${path##*/}
exec "$root/lib/memd/$name" --library-path "$root/lib/memd" "$root/libexec/memd/$name" "$@"
