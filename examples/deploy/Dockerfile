# From the repository's top folder:
#   docker build -f examples/deploy/Dockerfile -t timewindow-bundle:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/bundle --root /installed

# The tools need no zone files or CA certificates. Add here what your own jobs need.
FROM debian:bookworm-slim
COPY --from=build /installed/bin/ /usr/local/bin/
COPY --chown=nobody examples/bundle/ /app/
WORKDIR /app
USER nobody
# A config that could never run fails the build, not the night.
RUN bundle check
# No init process is needed: as PID 1, bundle forwards signals and reaps orphans.
CMD ["bundle", "run"]
