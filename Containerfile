# mcp-relay with Node and uv. docs/guides/container.md says how to run it.
ARG BASE=debian:13-slim

FROM $BASE AS build
WORKDIR /source
COPY debian/control debian/
RUN apt-get update && \
    apt-get build-dep -y --no-install-recommends --build-profiles nocheck ./ && \
    apt-get install -y --no-install-recommends python3-pip

# Debian has no uv. This is a requirement for pip, such as "uv==0.9.0", or the path of a wheel.
ARG UV=uv
RUN pip install --no-cache-dir --target /uv "$UV"

COPY . .
RUN autoreconf -fi && \
    ./configure && \
    make -j"$(nproc)" && \
    make install-strip DESTDIR=/installed


FROM $BASE
RUN apt-get update && \
    apt-get install -y --no-install-recommends \
        bubblewrap ca-certificates curl git nginx nodejs npm python3 \
        libarchive13t64 libcurl4t64 libfcgi0t64 libhttp-parser2.9 libjose0 libjson-c5 libmd4c0 \
        libpcre2-8-0 libpq5 libseccomp2 libsodium23 libsqlite3-0 libsystemd0 && \
    apt-get distclean && \
    useradd --uid 10001 --user-group --home-dir /data --no-create-home relay && \
    install -d -o relay -g relay -m 700 /data
COPY --from=build /installed/ /
COPY --from=build /uv/bin/ /usr/local/bin/
COPY packaging/container-entrypoint /usr/local/bin/

USER 10001:10001
# A package's overlay cannot lie on the container's own, so temporary files are on the volume too.
ENV HOME=/data TMPDIR=/data/tmp
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8000/healthz"]
ENTRYPOINT ["container-entrypoint"]
