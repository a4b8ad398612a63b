FROM python:3.13-slim AS base
ENV PATH=/opt/momentap/bin:$PATH NUMBA_CACHE_DIR=/var/cache/momentap
# The base image has no bytecode, and the service may not write any. Layers round the times of files, so the
# bytecode must not depend on them.
RUN python -m compileall -q -j 0 --invalidation-mode unchecked-hash -x /site-packages/ /usr/local/lib

FROM base AS build
COPY . /source
RUN python -m venv --without-pip /opt/momentap \
 && pip --python /opt/momentap/bin/python install --no-cache-dir --no-compile /source \
 && python -m compileall -q -j 0 --invalidation-mode unchecked-hash -x /tests/ /opt/momentap/lib
# Each kernel is cached under the name and features of this processor. Another one finds no entry and compiles its
# own, which is why the cache stays writable.
RUN python -m momentap.precompile

FROM base
RUN useradd --uid 10001 --create-home momentap && install -d -o momentap /data
COPY --from=build /opt/momentap /opt/momentap
COPY --from=build --chown=momentap /var/cache/momentap /var/cache/momentap
USER 10001
# On this address the service refuses to start without MOMENTAP_TOKEN.
ENV MOMENTAP_HOST=0.0.0.0 MOMENTAP_PORT=8000 MOMENTAP_STORE=/data/filters.db OPENBLAS_NUM_THREADS=1
VOLUME /data
EXPOSE 8000
# With TLS, the certificate names the public address and not this one, so it is not verified.
HEALTHCHECK --interval=5s --start-period=30s CMD ["python", "-c", "import os, ssl, http.client as h; at = '127.0.0.1', int(os.environ['MOMENTAP_PORT']); c = h.HTTPSConnection(*at, context=ssl._create_unverified_context()) if os.environ.get('MOMENTAP_TLS_CERTIFICATE') else h.HTTPConnection(*at); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["momentap"]
CMD ["serve"]
