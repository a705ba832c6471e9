# Build from the repository's root: docker build -f cluster/kubernetes/Dockerfile -t tfr-dist:local .
FROM python:3.11-slim
COPY pyproject.toml README.md /src/
COPY tfr_dist /src/tfr_dist
RUN pip install --no-cache-dir '/src[s3]' && useradd --create-home --uid 1000 tfr
USER 1000
WORKDIR /home/tfr
CMD ["tfr", "--help"]
