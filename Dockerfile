# BASE is any Debian-like image whose python3 is 3.11 or newer and has venv.
ARG BASE=python:3.13.16-slim-bookworm

FROM ${BASE} AS build
# Such as otel, or files,otel.
ARG EXTRAS=
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_CONSTRAINT=/source/constraints.txt
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY service /source/service
COPY models /source/models
# pip stays outside the environment that is shipped.
RUN python3 -m venv /installer && python3 -m venv --without-pip /opt/noskew \
    && /installer/bin/pip --python /opt/noskew/bin/python install "/source${EXTRAS:+[$EXTRAS]}" \
    && find /opt/noskew -type d -name tests -prune -exec rm -r {} +

FROM build AS build-train
RUN /installer/bin/pip --python /opt/noskew/bin/python install "/source[train]"

FROM ${BASE} AS train
COPY --from=build-train /opt/noskew /opt/noskew
COPY scripts/train_*.py /opt/noskew/recipes/
ENV PATH=/opt/noskew/bin:$PATH ORT_DISABLE_TELEMETRY=1 HOME=/tmp
RUN install -d -o 10001 -g 10001 /app
USER 10001:10001
WORKDIR /app
ENTRYPOINT ["noskew"]
CMD ["--help"]

# The default target. It serves a folder mounted at /app/models, or else the shipped models.
FROM ${BASE} AS serve
COPY --from=build /opt/noskew /opt/noskew
ENV PATH=/opt/noskew/bin:$PATH ORT_DISABLE_TELEMETRY=1 PYTHONDONTWRITEBYTECODE=1 NOSKEW_HOST=0.0.0.0
WORKDIR /app
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s CMD ["python3", "-c", "import http.client, os, sys; \
c = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('NOSKEW_PORT', 8000)), timeout=4); \
c.request('GET', '/health/ready'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["noskew"]
CMD ["serve"]
