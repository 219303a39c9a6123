# Builds the three commands for a version tag. The dispatch action downloads these archives.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest runners, so that the binaries need no newer glibc than 2.35.
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - name: Build
        run: |
          rustup toolchain install stable --profile minimal
          cargo +stable build --locked --release \
            -p timewindow-dispatch -p timewindow-collectd -p timewindow-bundle
      - name: Pack
        env:
          TARGET: ${{ matrix.target }}
        run: |
          mkdir dist
          for tool in dispatch collectd bundle; do
            # The action finds its release by the version in Cargo.toml.
            test "$("target/release/$tool" --version)" = "$tool ${GITHUB_REF_NAME#v}"
            tar -czf "dist/$tool-$TARGET.tar.gz" -C target/release "$tool"
          done
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with: { path: dist, merge-multiple: true }
      - name: List the digests
        working-directory: dist
        run: sha256sum -- *.tar.gz > SHA256SUMS
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
