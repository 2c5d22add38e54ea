# One image for every host of a pool. docs/containers.md describes it.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS condor
ARG DEBIAN_FRONTEND=noninteractive
# The packages make keys of their own, which no two pools may share.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends condor python3 tini \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* /etc/condor/config.d/* /etc/condor/passwords.d/* /etc/ssl/private/* \
    && mkdir /etc/condor/pool.d \
    && useradd --create-home alice \
    && useradd --create-home bob

FROM condor AS build
WORKDIR /source
# build/pip.crt is optional: the authorities that pip must trust, where a proxy stands before the package index.
COPY requirements.lock requirements-dev.lock build/*.crt ./
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-venv \
    && if [ -f pip.crt ]; then export PIP_CERT=pip.crt; fi \
    && python3 -m venv /tools \
    && grep -o '^[^ ]*==[^ ]*' requirements-dev.lock >versions.txt \
    && /tools/bin/pip install --constraint versions.txt hatchling \
    && python3 -m venv --without-pip /opt/exact-negotiator \
    && /tools/bin/pip --python /opt/exact-negotiator install --require-hashes --requirement requirements.lock
COPY . .
RUN /tools/bin/hatchling build --target wheel \
    && /tools/bin/pip --python /opt/exact-negotiator install --no-index --no-deps dist/*.whl \
    && cp -r integration/containers/image /opt/pool \
    && chmod -R a+rX /opt/pool

FROM condor
ENV PATH=/opt/pool:/opt/exact-negotiator/bin:/usr/sbin:/usr/bin
HEALTHCHECK --interval=10s --timeout=30s --start-period=2m CMD ["pool-health"]
# HTCondor's fast shutdown. A graceful one waits for running jobs.
STOPSIGNAL SIGQUIT
ENTRYPOINT ["tini", "--", "pool-start"]
CMD ["negotiator-alone"]
COPY --from=build /opt /opt
