ARG BASE=python:3.12-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python3 -m venv /opt/cachewatch
WORKDIR /src
# Dependencies first, so that a change to the source does not install them again.
COPY requirements.txt ./
RUN /opt/cachewatch/bin/pip install -r requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY proxy proxy
RUN /opt/cachewatch/bin/pip install --no-deps . && /opt/cachewatch/bin/pip check

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home --home-dir /data cachewatch && install -d -o cachewatch -g cachewatch /data
COPY --from=build /opt/cachewatch /opt/cachewatch
# Loopback inside a container reaches nobody. Choose who can connect when you publish the ports.
ENV PATH=/opt/cachewatch/bin:$PATH \
    CACHEWATCH_LISTEN=0.0.0.0:8788 \
    CACHEWATCH_ADMIN_LISTEN=0.0.0.0:8789 \
    CACHEWATCH_DATA_DIR=/data \
    CACHEWATCH_LOG_FORMAT=json
USER 10001:10001
VOLUME /data
EXPOSE 8788 8789
# http.client, because urllib would send this through HTTP_PROXY.
HEALTHCHECK --interval=15s --timeout=5s --start-period=15s CMD ["python3", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8789); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["cachewatch"]
CMD ["serve"]
