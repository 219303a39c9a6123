#!/usr/bin/env bash
# Downloads and verifies a released `dispatch`.
set -euo pipefail

fail() {
  echo "::error title=dispatch::$1"
  exit 1
}

download() {
  curl --fail --silent --show-error --location --retry 3 --max-time 120 \
    --output "$folder/$1" "$release/$1" || fail "could not download $release/$1"
}

case "$RUNNER_OS-$RUNNER_ARCH" in
  Linux-X64) target=x86_64-unknown-linux-musl ;;
  Linux-ARM64) target=aarch64-unknown-linux-musl ;;
  macOS-ARM64) target=aarch64-apple-darwin ;;
  *) fail "no release is built for $RUNNER_OS on $RUNNER_ARCH; use a Linux runner" ;;
esac

# The checkout that holds this action knows its version, even when it is pinned by commit.
version=${INPUT_VERSION:-$(sed -n 's/^version = "\(.*\)"$/\1/p' "$GITHUB_ACTION_PATH/../../../Cargo.toml")}
[[ $version =~ ^v?[0-9][0-9A-Za-z.+-]*$ ]] || fail "version must name a release, such as v0.1.0"

release="$GITHUB_SERVER_URL/${INPUT_REPOSITORY:-$GITHUB_REPOSITORY}/releases/download/v${version#v}"
archive="dispatch-$target.tar.gz"
folder=$(mktemp -d "$RUNNER_TEMP/dispatch.XXXXXX")

download "$archive"
# GitHub shows a digest as `sha256:…`.
expected=$(tr -d '[:space:]' <<<"${INPUT_SHA256#*sha256:}" | tr A-F a-f)
if [[ -z $expected ]]; then
  download SHA256SUMS
  expected=$(awk -v name="$archive" '$2 == name { print $1 }' "$folder/SHA256SUMS")
fi
actual=$(shasum --algorithm 256 <"$folder/$archive" | cut -d ' ' -f 1)
[[ $actual == "$expected" ]] || fail "$archive has the SHA-256 $actual, which is not the expected one"
tar -xzf "$folder/$archive" -C "$folder" dispatch

echo "binary=$folder/dispatch" >>"$GITHUB_OUTPUT"
