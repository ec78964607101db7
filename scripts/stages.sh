# shellcheck shell=bash
# Times the stages of a command, and lists them when it ends.

STAGES=()

minutes() { printf '%d:%02d' $(($1 / 60)) $(($1 % 60)); }

# stage NAME COMMAND…
stage() {
  local name=$1 began=$SECONDS
  shift
  say "$name"
  "$@"
  STAGES+=("$(printf '%7s  %s' "$(minutes $((SECONDS - began)))" "$name")")
}

list_stages() {
  [ ${#STAGES[@]} -gt 0 ] || return 0
  say "The time of each stage that ended, in minutes and seconds"
  printf '%s\n' "${STAGES[@]}" "$(printf '%7s  %s' "$(minutes $SECONDS)" "In all")" >&2
}
