#!/bin/bash
# Runs in a container of a recipe's parent image; what it leaves behind becomes the new image.
# Its folder holds the recipe and the host's settings. Those may be secret, so it is deleted.
set -euo pipefail
cd "$(dirname "$0")"
trap 'rm -rf "$PWD"' EXIT
# shellcheck source=/dev/null
source ./env
export DEBIAN_FRONTEND=noninteractive

if [[ -s sources.list ]]; then
  rm -f /etc/apt/sources.list.d/*
  cp sources.list /etc/apt/sources.list
fi
mkdir -p lists/partial archives/partial
apt=(
  apt-get --quiet --config-file "$PWD/apt.conf"
  -o Dir::Etc::netrc="$PWD/auth.conf"
  -o Dir::State::lists="$PWD/lists" -o Dir::Cache="$PWD" -o Dir::Log="$PWD"
  -o Acquire::Languages=none -o DPkg::Use-Pty=false
  -o DPkg::Options::=--force-unsafe-io
  -o DPkg::Options::='--path-exclude=/usr/share/doc/*'
  -o DPkg::Options::='--path-include=/usr/share/doc/*/copyright'
  -o DPkg::Options::='--path-exclude=/usr/share/locale/*'
  -o DPkg::Options::='--path-exclude=/usr/share/man/*/*'
)
# Installing a package must not start its service.
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d

"${apt[@]}" update --error-on=any
sed 's/#.*//' packages.txt | xargs "${apt[@]}" install --yes --no-install-recommends
if [[ -f setup.sh ]]; then
  bash -euo pipefail setup.sh
fi
