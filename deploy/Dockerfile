# From the top of the repository: docker build -f deploy/Dockerfile -t headrace .
FROM python:3.15-slim AS build
COPY . /source
RUN python -m venv /opt/headrace && /opt/headrace/bin/pip install --no-cache-dir -c /source/constraints.txt /source

FROM python:3.15-slim
COPY --from=build /opt/headrace /opt/headrace
ENV PATH=/opt/headrace/bin:$PATH HOME=/tmp
WORKDIR /tmp
USER 65532:65532
ENTRYPOINT ["headrace"]
CMD ["run"]
