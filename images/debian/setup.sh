# shellcheck shell=bash

# Docker's slim base makes dpkg drop manuals and more. A package under test must install whole.
rm -f /etc/dpkg/dpkg.cfg.d/docker
mkdir -p /usr/share/man/man{1..8}

# A job's container is thrown away, so waiting for the disk gains nothing.
echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/unsafe-io
