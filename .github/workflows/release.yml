# Only the last job may write, and it compiles nothing. No job restores a cache into what is published.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  TAG: ${{ github.ref_name }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      rust: ${{ steps.check.outputs.rust }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0
      - id: check
        run: |
          scripts/release check "$TAG"
          sed -n 's/^rust-version = "\(.*\)"/rust=\1/p' Cargo.toml >>"$GITHUB_OUTPUT"

  test:
    needs: check
    uses: ./.github/workflows/ci.yml

  install:
    needs: check
    strategy:
      matrix:
        runner: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      RUSTUP_TOOLCHAIN: ${{ needs.check.outputs.rust }}
      # Four links with it would outlast the job.
      CARGO_PROFILE_RELEASE_LTO: "false"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/check-install

  binary:
    needs: check
    strategy:
      matrix:
        # A Linux binary needs a glibc as new as the one that it was built with: Debian 12 has 2.36.
        include:
          - {runner: ubuntu-24.04, container: "rust:${{ needs.check.outputs.rust }}-bookworm"}
          - {runner: ubuntu-24.04-arm, container: "rust:${{ needs.check.outputs.rust }}-bookworm"}
          - {runner: macos-15-intel, container: ""}
          - {runner: macos-15, container: ""}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 45
    env:
      RUSTUP_TOOLCHAIN: ${{ needs.check.outputs.rust }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked --bin talgate
      - run: scripts/release binary "$TAG" target/release/talgate dist
      - uses: actions/upload-artifact@v7
        with:
          name: binary-${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  image:
    needs: check
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Build the image, and run it
        run: |
          docker build --tag "talgate:$ARCH" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=${TAG#v}" .
          [[ $(docker run --rm --read-only --network none "talgate:$ARCH" --version) == "talgate ${TAG#v}" ]]
          docker save --output "$ARCH.tar" "talgate:$ARCH"
      - uses: actions/upload-artifact@v7
        with:
          name: image-${{ matrix.arch }}
          path: ${{ matrix.arch }}.tar
          if-no-files-found: error

  publish:
    needs: [test, install, binary, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: binary-*
          merge-multiple: true
          path: dist
      - uses: actions/download-artifact@v8
        with:
          pattern: image-*
          merge-multiple: true
          path: images
      - name: Pack the chart, and write the checksums
        run: |
          scripts/release chart "ghcr.io/${GITHUB_REPOSITORY,,}" dist
          scripts/release checksums dist
      - name: Push the image and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${TAG#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for arch in amd64 arm64; do
            docker load --input "images/$arch.tar"
            docker tag "talgate:$arch" "$image-$arch"
            docker push "$image-$arch"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          helm push "dist/talgate-${TAG#v}.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      # Last, so that a release that can be seen is whole.
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          prerelease=false
          [[ $TAG != *-* ]] || prerelease=true
          gh release create "$TAG" dist/* --verify-tag --generate-notes --prerelease="$prerelease"
