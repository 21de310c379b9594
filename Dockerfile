FROM python:3.11-slim

# Numba keeps compiled kernels here. They suit the building machine's processor; on another kind,
# the first start compiles them again. A read-only container copies them to /tmp.
ENV NUMBA_CACHE_DIR=/home/emservice/kernels PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 1000 emservice

COPY . /source
RUN pip install --no-cache-dir -c /source/constraints.txt '/source[cluster]'

USER emservice
WORKDIR /home/emservice
# A new volume takes the owner of the folder that it is mounted on.
RUN mkdir -m 700 files
RUN python -c "import emcore; emcore.warm_up()"

EXPOSE 8000
CMD ["emservice", "api", "--host", "0.0.0.0"]
