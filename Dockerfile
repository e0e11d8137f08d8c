# UNTESTED: this image has never been built or run. See docs/operations.md.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path server --root /install

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends libssl3 && rm -rf /var/lib/apt/lists/*
RUN useradd --system --user-group rondo && install -d -o rondo -g rondo /data
COPY --from=build /install/bin/ /usr/local/bin/
USER rondo
WORKDIR /data
VOLUME /data
EXPOSE 6379
ENTRYPOINT ["rondo-server"]
