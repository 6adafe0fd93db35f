#!/bin/bash
# Runs on a host that reaches no registry, and writes a minimal Debian system as a tar file.
# Usage: bootstrap.sh mmdebstrap|debootstrap SETTINGS_DIR OUTPUT.tar
set -euo pipefail
tool=$1 settings=$2 output=$3
# shellcheck source=/dev/null
source "$settings/env"

# The hooks are expanded by mmdebstrap's shell, where $1 is the new system's root.
# shellcheck disable=SC2016
with_mmdebstrap() {
  # Uploaded, not named in options: the process list and the image must hold no password.
  exec mmdebstrap --variant=apt --format=tar --skip=output/dev \
    --setup-hook='mkdir -p "$1/etc/apt/auth.conf.d" && chmod 700 "$1/etc/apt/auth.conf.d"' \
    --setup-hook="upload ${settings@Q}/auth.conf /etc/apt/auth.conf.d/host.conf" \
    --setup-hook="upload ${settings@Q}/apt.conf /etc/apt/apt.conf.d/99host" \
    --setup-hook='chmod 600 "$1/etc/apt/apt.conf.d/99host"' \
    --customize-hook='cd "$1/etc" && rm apt/auth.conf.d/host.conf apt/apt.conf.d/99host' \
    --customize-hook='cd "$1/etc" && rm -f hostname resolv.conf && chmod 755 apt/auth.conf.d' \
    "$SUITE" "$output" - <"$settings/sources.list"
}

with_debootstrap() {
  root=$(mktemp -d)
  trap 'rm -rf --one-file-system "$root"' EXIT
  trap "exit 143" TERM # not before debootstrap has undone its mounts
  chmod 755 "$root"
  read -r _ mirror _ <"$settings/sources.list"
  # Without --force-check-gpg, a host that lacks Debian's keys would install unchecked packages.
  WGETRC=$settings/wgetrc debootstrap --variant=minbase --force-check-gpg "$SUITE" "$root" "$mirror"
  rm -f "$root"/etc/{hostname,resolv.conf} "$root"/var/cache/apt/archives/*.deb \
    "$root"/var/lib/apt/lists/*_*
  tar --create --file "$output" --directory "$root" --one-file-system --exclude='./dev/*' .
}

"with_$tool"
