#!/usr/bin/env bash
# Reads lines of `COMMAND-OR-PATH DEBIAN-PACKAGE`, and installs the packages of those that are absent.
set -euo pipefail

absent=()
while read -r proof package; do
  if [[ -n $package && ! -e $proof ]] && ! PATH=$PATH:/usr/sbin command -v "$proof" >/dev/null; then
    absent+=("$package")
  fi
done
((${#absent[@]})) || exit 0
mapfile -t absent < <(printf '%s\n' "${absent[@]}" | sort --unique)

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt. Install what Debian calls: ${absent[*]}" >&2
  exit 2
fi
as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo --preserve-env=http_proxy,https_proxy,no_proxy "${as_root[@]}")
echo "Installing with apt: ${absent[*]}"
"${as_root[@]}" apt-get -qq update
"${as_root[@]}" apt-get -qq install --no-install-recommends "${absent[@]}" >/dev/null
