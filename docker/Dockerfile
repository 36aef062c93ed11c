# One service's image. From the root of the checkout:
#   docker build -f docker/Dockerfile --build-arg SERVICE=detect -t plaquemap-detect .
ARG BASE=docker.io/library/python:3.14-slim-trixie

FROM ${BASE} AS choose
ARG SERVICE
COPY pyproject.toml /source/
COPY docker/requirements.py /source/docker/
RUN python3 /source/docker/requirements.py "$SERVICE" > /requirements.txt

FROM ${BASE} AS build
ENV PATH=/opt/plaquemap/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY --from=choose /requirements.txt ./
RUN python3 -m venv /opt/plaquemap && pip install --quiet --requirement requirements.txt
COPY README.md pyproject.toml ./
COPY services services
RUN pip install --quiet --no-deps . && pip uninstall --quiet --yes pip

FROM ${BASE}
RUN useradd --uid 10001 --home-dir /tmp --no-create-home --no-log-init plaquemap
COPY --from=build /opt/plaquemap /opt/plaquemap
# Only /tmp need be writable.
ENV PATH=/opt/plaquemap/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
ENV PLAQUEMAP_METRICS_ADDRESS=0.0.0.0:9100
USER 10001:10001
EXPOSE 9100
ENTRYPOINT ["plaquemap"]
CMD ["--help"]
