name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    # A .deb needs a C library as new as the one that it was built with, so build on Debian 12.
    # The privileges let each result count cgroups before it is published.
    container:
      image: rust:1-bookworm
      options: --privileged
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory '*'
      - name: Check that the tag is the crate's version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Build each release file and count with it
        run: scripts/test-install
      - run: scripts/package sources
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          if-no-files-found: error
          path: |
            target/dist/*.crate
            target/dist/*.deb
            target/dist/*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- ktally* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes -- *
