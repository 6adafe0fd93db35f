# shellcheck shell=bash source-path=SCRIPTDIR
source ./rpm.sh

run_zypper() {
  local code=0
  zypper --non-interactive --reposd-dir "$WORK/repos" --cache-dir "$WORK/cache" "$@" || code=$?
  case $code in
    # Advice to reboot or restart; and a failed script, which the worker finds in the output.
    102 | 103 | 107) return 0 ;;
    *) return "$code" ;;
  esac
}

refresh() {
  local name version
  while IFS=$'\t' read -r name version; do
    run_zypper addlock "$name = $version" || return
  done <"$JOB/passed-over"
  run_zypper refresh
}

use_mirrors() {
  ! add_repositories /etc/zypp/repos.d || run_zypper refresh
}

install_packages() {
  local force=()
  [[ ! -s $WORK/replaced ]] || force=(--force)
  run_zypper --no-refresh install --auto-agree-with-licenses "${force[@]}" --name "$@"
}

remove_packages() {
  run_zypper --no-refresh remove --no-clean-deps --name "$@"
}
