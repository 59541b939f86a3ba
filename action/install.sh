#!/usr/bin/env bash
# Gives the GitHub Action a binary: a release's, or else one built from the action's own checkout, where this runs.
set -euo pipefail

fail() {
  echo "::error title=talgate::$1"
  exit 2
}

is_release() {
  [[ $1 =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]]
}

[[ -z $INPUT_VERSION ]] || is_release "$INPUT_VERSION" || fail "The input 'version' takes a tag, such as v0.1.0."
version=${INPUT_VERSION:-$ACTION_REF}

if ! is_release "$version"; then
  cargo build --release --locked --bin talgate --target-dir "$RUNNER_TEMP/talgate-build"
  echo "binary=$RUNNER_TEMP/talgate-build/release/talgate" >>"$GITHUB_OUTPUT"
  exit
fi

work=$(mktemp -d "$RUNNER_TEMP/talgate-release.XXXXXX")
archive=$(scripts/release name "$version")
for name in "$archive" SHA256SUMS; do
  curl --fail --silent --show-error --location --retry 3 --output "$work/$name" \
    "$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/$version/$name" ||
    fail "Cannot download $name of the release $version. Check that it exists, or give the input 'binary'."
done
scripts/verify-checksum "$work/$archive" "$archive" "$work/SHA256SUMS" || fail "$archive does not match its checksum."
tar -xzf "$work/$archive" -C "$work" talgate
echo "binary=$work/talgate" >>"$GITHUB_OUTPUT"
