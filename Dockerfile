# Not run: this file has been written without a Docker engine to build it on.
FROM python:3.11-slim

# For the scripts and letters that the built-in OCR model lacks. tesseract-ocr-all has more.
RUN apt-get update && apt-get install --yes --no-install-recommends tesseract-ocr \
        tesseract-ocr-ara tesseract-ocr-ces tesseract-ocr-isl tesseract-ocr-ron tesseract-ocr-slk \
        tesseract-ocr-tur tesseract-ocr-vie tesseract-ocr-script-arab tesseract-ocr-script-cyrl \
        tesseract-ocr-script-deva tesseract-ocr-script-grek tesseract-ocr-script-hang \
        tesseract-ocr-script-hebr tesseract-ocr-script-thai \
    && rm -r /var/lib/apt/lists/*

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[servers]' && rm -r /source

RUN useradd --create-home tidemill && install -d -o tidemill /data /data/home /data/storage /data/models
USER tidemill
ENV TIDEMILL_HOME=/data/home TIDEMILL_CACHE=/data/models/converted HF_HOME=/data/models/hub
ENTRYPOINT ["tidemill"]
CMD ["worker"]
