ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
RUN python -m venv /opt/vicino
ENV PATH=/opt/vicino/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY constraints.txt ./
# Left alone, hnswlib compiles for the builder's own CPU, and the image would crash on an older one.
# x86-64-v3 (AVX2, 2013 on) keeps its vector code. For a CPU without it, build with --build-arg X86_LEVEL=x86-64-v2.
ARG X86_LEVEL=x86-64-v3
RUN if [ "$(uname -m)" = x86_64 ]; then export CFLAGS="-march=$X86_LEVEL" CXXFLAGS="-march=$X86_LEVEL"; fi \
    && HNSWLIB_NO_NATIVE=1 pip install --constraint constraints.txt --no-binary hnswlib hnswlib
COPY pyproject.toml README.md ./
COPY service ./service
ARG EXTRAS=files,postgres
RUN pip install --constraint constraints.txt ".[$EXTRAS]"

FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --create-home vicino && install --directory --owner vicino /data
COPY --from=build /opt/vicino /opt/vicino
# The kernels are compiled for the CPU that they run on. On the volume, that happens once and not in every container.
ENV PATH=/opt/vicino/bin:$PATH VICINO_HOST=0.0.0.0 VICINO_PORT=8000 VICINO_DATA_DIR=/data NUMBA_CACHE_DIR=/data/kernels
USER 10001
RUN python -c "import vicino.api.app"
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD python -c "import httpx; httpx.get('http://127.0.0.1:$VICINO_PORT/readyz', trust_env=False).raise_for_status()"
ENTRYPOINT ["vicino"]
CMD ["serve"]
