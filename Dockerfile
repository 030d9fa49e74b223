# Not run: this file has been written without a Docker engine to build it on.
FROM python:3.11-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[servers]' && rm -r /source

RUN useradd --create-home tidemill && install -d -o tidemill /data /data/home /data/storage /data/models
USER tidemill
ENV TIDEMILL_HOME=/data/home TIDEMILL_CACHE=/data/models/converted HF_HOME=/data/models/hub
ENTRYPOINT ["tidemill"]
CMD ["worker"]
