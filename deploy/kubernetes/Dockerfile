# From the project's root, after `./dev package`:
#
#   docker build -f deploy/kubernetes/Dockerfile -t memd:0.3.0 dist
#
# BASE must be the Debian release that built the package.

ARG BASE=debian:12-slim
FROM $BASE
COPY memd_*.deb /tmp/
RUN apt-get update \
 && apt-get install -y --no-install-recommends /tmp/memd_*_"$(dpkg --print-architecture)".deb \
 && rm -rf /tmp/*.deb /var/lib/apt/lists/*
ENTRYPOINT ["/usr/bin/memd"]
