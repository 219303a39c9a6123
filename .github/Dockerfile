# The release's image: /dispatch, /collectd, /bundle and their licences, to `COPY --from`.
# Its context is a folder of the release's Linux archives.
FROM scratch AS amd64
ADD *-x86_64-unknown-linux-musl.tar.gz /

FROM scratch AS arm64
ADD *-aarch64-unknown-linux-musl.tar.gz /

FROM ${TARGETARCH}
