# This image has not been built or tested. See docs/deployment.md.
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/toolcrib \
    && /opt/toolcrib/bin/pip install --no-cache-dir --constraint constraints.txt ".[server,postgres,redis,toolkits]"

FROM python:3.11-slim
COPY --from=build /opt/toolcrib /opt/toolcrib
RUN useradd --create-home --uid 10001 toolcrib
USER 10001
ENV PATH=/opt/toolcrib/bin:$PATH TOOLCRIB_CONFIG=/etc/toolcrib/toolcrib.toml
WORKDIR /home/toolcrib
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=3)"]
CMD ["toolcrib", "serve", "--host", "0.0.0.0"]
