# Releases the three commands for a version tag: archives by .goreleaser.yaml, then one image of them all.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  archives:
    runs-on: macos-26
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false, fetch-depth: 0 }
      # The dispatch action and `cargo binstall` find a release by the version in Cargo.toml.
      - name: Match the tag with the version
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install the compilers
        run: |
          rustup toolchain install 1.95 --profile minimal && rustup default 1.95
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install cargo-zigbuild==0.24.0 ziglang==0.17.1
          echo "$RUNNER_TEMP/zig/bin" >>"$GITHUB_PATH"
      - uses: goreleaser/goreleaser-action@v7
        with: { version: "~> v2", args: release --clean --timeout 170m }
        env:
          GITHUB_TOKEN: ${{ github.token }}

  image:
    needs: archives
    runs-on: ubuntu-latest
    permissions: { contents: write, packages: write }
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: docker/setup-buildx-action@v4
      - name: Run the binaries with no system, and in Alpine
        run: |
          gh release download "$GITHUB_REF_NAME" --pattern '*-linux-musl.tar.gz' --dir archives
          docker buildx build --load --tag tools --file .github/Dockerfile archives
          tar -xzf archives/bundle-x86_64-unknown-linux-musl.tar.gz -C examples/bundle bundle
          for tool in dispatch collectd bundle; do
            docker run --rm --volume "$PWD/examples/$tool:/app" --workdir /app tools "/$tool" check
          done
          docker run --rm --volume "$PWD/examples/bundle:/app" --workdir /app alpine ./bundle run
      - name: Push the image
        run: |
          : "${REGISTRY:?set this repository variable to the host of the GitHub Container Registry}"
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx build --push --platform linux/amd64,linux/arm64 --file .github/Dockerfile \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "$REGISTRY/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" archives
      - name: Publish the release
        run: gh release edit "$GITHUB_REF_NAME" --draft=false
