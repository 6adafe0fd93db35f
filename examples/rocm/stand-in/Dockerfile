# Builds the stand-in, and takes the place of upstream's test image.
FROM relgate/debian
RUN apt-get update \
    && apt-get install -y --no-install-recommends cmake g++ libgtest-dev python3-dev zstd \
    && rm -rf /var/lib/apt/lists/*
