# The shell's sandbox, for charts and documents: docker build -t parley-sandbox deploy/sandbox
# Parley tells the model what an image of that name holds; see internal/proc/sandbox/programs.go.
FROM debian:bookworm-slim
# hadolint ignore=DL3008
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl git jq poppler-utils unzip zip \
      fontconfig fonts-noto-cjk python-is-python3 python3 python3-docx python3-matplotlib python3-openpyxl \
      python3-pandas python3-pil python3-pypdf python3-reportlab python3-xlsxwriter \
 && rm -rf /var/lib/apt/lists/*

# What the default font lacks is drawn in Noto, which matplotlib knows by the first family of its file.
RUN echo 'font.family: sans-serif, Noto Sans CJK JP' >/etc/parley-matplotlibrc
# A thread for each of the host's cores would use up the sandbox's limits.
ENV MATPLOTLIBRC=/etc/parley-matplotlibrc OPENBLAS_NUM_THREADS=1 LANG=C.UTF-8
