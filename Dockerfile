FROM rust:1-slim-trixie AS rust

FROM python:3.12-trixie AS build
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH
WORKDIR /source
COPY . .
RUN python -m venv /opt/recsys \
    && /opt/recsys/bin/pip install --no-cache-dir --constraint constraints.txt '.[sql,s3]'

FROM python:3.12-slim-trixie
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 valkey-server \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home recsys \
    && install -d -o recsys -m 700 /data
COPY --from=build /opt/recsys /opt/recsys
ENV PATH=/opt/recsys/bin:$PATH
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
CMD ["recsys", "up", "--host", "0.0.0.0", "--port", "8000"]
