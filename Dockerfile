# Both stages need the same Python, as the environment links to it.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
# Nothing can be written at run time, so all byte code is compiled here and never checked against its source.
# The kubernetes package's second, asynchronous client is a quarter of the whole, and unused.
RUN python -m venv --without-pip /opt/nodetide \
 && python -m pip --python /opt/nodetide/bin/python install --no-cache-dir --no-compile \
      --only-binary :all: --constraint constraints.txt '.[aws,grpc]' \
 && rm -rf /opt/nodetide/lib/*/site-packages/kubernetes/aio \
 && python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/nodetide/lib

FROM ${BASE}
COPY --from=build /opt/nodetide /opt/nodetide
# The base image comes without byte code for the standard library. Importing writes it for what a run needs.
RUN /opt/nodetide/bin/python -c "import nodetide.cli.main, nodetide.cli.run, kubernetes.config" \
 && ln -s /opt/nodetide/bin/cluster-autoscaler /cluster-autoscaler
ENV PATH=/opt/nodetide/bin:${PATH} PYTHONDONTWRITEBYTECODE=1
# Manifests made for the Cluster Autoscaler run ./cluster-autoscaler or /cluster-autoscaler.
WORKDIR /
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8085
CMD ["/cluster-autoscaler"]
