# Both stages are Debian 13, so that the binary finds the glibc that it was linked against.
FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
# The controller starts once and holds a credential, so its address stays random.
ENV TALGATE_PIE=1
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin talgate && cp target/release/talgate /talgate

# glibc and the public CAs, which notifications need. There is no shell.
FROM gcr.io/distroless/cc-debian13:nonroot
LABEL org.opencontainers.image.title=talgate org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /talgate /usr/local/bin/talgate
# Huge pages speed a plan up, but a process that lives long keeps them half empty.
ENV MIMALLOC_ALLOW_THP=0
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/talgate"]
