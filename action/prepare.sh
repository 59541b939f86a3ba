#!/usr/bin/env bash
# The GitHub Action's first step: decides whether there is anything to plan, and which binary that takes.
set -euo pipefail
# shellcheck source=action/common.sh
. "$(dirname "$0")/common.sh"

# Only if it is certain: a base that cannot be had, or a pathspec that Git refuses, skips nothing.
is_untouched() {
  local revision base watched=()
  while IFS= read -r line; do watched+=("$line"); done < <(lines "$INPUT_WATCH")
  revision=$(base_revision)
  ((${#watched[@]})) && [[ -n $revision ]] && base=$(obtain "$revision") || return 1
  [[ -n $(git ls-files -- "${watched[@]}") ]] || fail "The input 'watch' matches no file, so nothing would ever be planned."
  git diff-tree --quiet -r "$base" HEAD -- "${watched[@]}"
}

for program in git curl jq; do
  command -v "$program" >/dev/null || fail "This runner has no $program. The action needs bash, git, curl and jq."
done
if is_untouched; then
  echo skipped=true >>"$GITHUB_OUTPUT"
  exit
fi

reads_cluster=false
if [[ $INPUT_LIVE == true || $INPUT_ARGS =~ --(live|context|kubeconfig) ]] ||
  [[ -n $(lines "$INPUT_PATHS") && -z $INPUT_FACTS && $INPUT_ARGS != *--facts* ]]; then
  reads_cluster=true
fi
echo "reads-cluster=$reads_cluster" >>"$GITHUB_OUTPUT"

if [[ -z $INPUT_BINARY ]] && ! is_release "${INPUT_VERSION:-$ACTION_REF}"; then
  # A branch moves, so the key is of the source. A binary needs the C library that it was built with.
  source=$(cd "$GITHUB_ACTION_PATH" && {
    find Cargo.toml Cargo.lock build.rs src proto policies/builtin -type f | LC_ALL=C sort | xargs cat
    getconf GNU_LIBC_VERSION 2>/dev/null || true
  } | git hash-object --stdin)
  echo "cache-key=talgate-$(uname -s)-$(uname -m)-cluster-$reads_cluster-$source" >>"$GITHUB_OUTPUT"
fi
