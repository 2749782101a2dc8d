FROM python:3.13-slim

RUN useradd --system --uid 10001 --create-home tricklefit
ENV TRICKLEFIT_CACHE_DIR=/home/tricklefit/cache

COPY pyproject.toml constraints.txt README.md /source/
COPY src /source/src
COPY service /source/service
COPY worker /source/worker
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[kafka]"

USER 10001
# So that a container is ready in seconds. On another kind of CPU the rules compile again at start.
RUN python -c "import tricklefit.core.model; from tricklefit.core.jit.compiled import compile_all; compile_all()"

EXPOSE 8000
ENTRYPOINT ["tricklefit"]
CMD ["api", "--host", "0.0.0.0"]
