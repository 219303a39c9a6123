# The release's archives, TOOL-TARGET.tar.gz. The dispatch action, `cargo binstall` and the image rely on those names.
version: 2
project_name: timewindow
dist: target/dist

builds:
  # Static, so that they need nothing of the host. cargo-zigbuild links them.
  - &linux
    id: dispatch-linux
    binary: dispatch
    flags: [--locked, --release, -p=timewindow-dispatch]
    builder: rust
    targets: [x86_64-unknown-linux-musl, aarch64-unknown-linux-musl]
    # Zig's musl, not Rust's: it has replaced musl's slow allocator.
    env: [RUSTFLAGS=-Clink-self-contained=no]
  - { <<: *linux, id: collectd-linux, binary: collectd, flags: [--locked, --release, -p=timewindow-collectd] }
  - { <<: *linux, id: bundle-linux, binary: bundle, flags: [--locked, --release, -p=timewindow-bundle] }

  # These need Apple's SDK.
  - &macos
    <<: *linux
    id: dispatch-macos
    command: build
    targets: [aarch64-apple-darwin]
    env: []
  - { <<: *macos, id: collectd-macos, binary: collectd, flags: [--locked, --release, -p=timewindow-collectd] }
  - { <<: *macos, id: bundle-macos, binary: bundle, flags: [--locked, --release, -p=timewindow-bundle] }

archives:
  - &archive
    id: dispatch
    ids: [dispatch-linux, dispatch-macos]
    name_template: "{{ .Binary }}-{{ .Target }}"
    files: [LICENSE-*]
  - { <<: *archive, id: collectd, ids: [collectd-linux, collectd-macos] }
  - { <<: *archive, id: bundle, ids: [bundle-linux, bundle-macos] }

checksum:
  name_template: SHA256SUMS

changelog:
  use: github-native

release:
  # The workflow publishes it once the binaries have run.
  draft: true
  replace_existing_draft: true
  prerelease: auto
