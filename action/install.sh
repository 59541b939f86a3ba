#!/usr/bin/env bash
# Gives the GitHub Action a binary: a release's, or else one built from the action's own checkout, where this runs.
set -euo pipefail
# shellcheck source=action/common.sh
. action/common.sh

[[ -z $INPUT_VERSION ]] || is_release "$INPUT_VERSION" || fail "The input 'version' takes a tag, such as v0.1.0."
version=${INPUT_VERSION:-$ACTION_REF}

if ! is_release "$version"; then
  built=$RUNNER_TEMP/talgate-built
  if [[ ${CACHE_HIT:-} != true ]]; then
    command -v cargo >/dev/null ||
      fail "This runner has no cargo. Use the action at a release's tag, install Rust, or give the input 'binary'."
    arguments=(--release --locked --bin talgate)
    [[ ${READS_CLUSTER:-} == true ]] || arguments+=(--no-default-features)
    # Link-time optimisation would take minutes to save a plan milliseconds.
    CARGO_PROFILE_RELEASE_LTO=false cargo build "${arguments[@]}" --target-dir "$RUNNER_TEMP/talgate-build"
    mkdir -p "$built"
    cp "$RUNNER_TEMP/talgate-build/release/talgate" "$built/"
  fi
  echo "binary=$built/talgate" >>"$GITHUB_OUTPUT"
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
