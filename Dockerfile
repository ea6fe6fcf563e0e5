FROM python:3.13-slim-trixie AS base

FROM base AS build
RUN pip install --no-cache-dir uv==0.14.0
WORKDIR /usr/src/mpiflow
COPY . .
# py-rattler serves only the local cluster. Bytecode is compiled now, since the root will be read-only.
RUN echo py-rattler > excludes.txt \
    && uv venv /opt/mpiflow \
    && uv pip install --python /opt/mpiflow --compile-bytecode --link-mode copy \
        --constraints constraints.txt --excludes excludes.txt '.[sweeps]'

FROM base
COPY --from=build /opt/mpiflow /opt/mpiflow
ENV PATH=/opt/mpiflow/bin:/usr/local/bin:/usr/bin:/bin
USER 1000:1000
ENTRYPOINT ["mpiflow-worker"]
