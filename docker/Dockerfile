# Build from the repository's root: docker build -f docker/Dockerfile -t zeekml .
FROM python:3.15-slim

# PyTorch's CPU build spares several GB. For a GPU, pass an empty value.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu

COPY pyproject.toml README.md LICENSE /src/
COPY zeekml /src/zeekml
COPY training /src/training
COPY zeek_scripts /src/zeek_scripts
RUN pip install --no-cache-dir ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch==2.16.0 \
 && pip install --no-cache-dir /src \
 && groupadd --gid 10001 zeekml \
 && useradd --uid 10001 --gid 10001 --home-dir /var/lib/zeekml --create-home zeekml

USER 10001:10001
ENV ZEEKML_MODEL=/var/lib/zeekml/model \
    ZEEKML_STATE=/var/lib/zeekml/state \
    NUMBA_CACHE_DIR=/var/lib/zeekml/cache
VOLUME /var/lib/zeekml
HEALTHCHECK --start-period=60s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 27752, timeout=5); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["zeekml"]
CMD ["run"]
