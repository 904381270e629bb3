# The server. docs/deploying.md says how to run it.
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/sandhost && /opt/sandhost/bin/pip install --no-cache-dir '/source[server]'

FROM python:3.13-slim
RUN apt-get update && apt-get install --yes --no-install-recommends libseccomp2 && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 8750 --user-group --home-dir /var/lib/sandhost sandhost \
    && install --directory --owner sandhost --group sandhost /var/lib/sandhost \
    && install --directory /etc/sandhost
COPY --from=build /opt/sandhost /opt/sandhost
# The operator's config and policies are then in /etc/sandhost, and a SQLite database is in /var/lib/sandhost.
ENV PATH=/opt/sandhost/bin:$PATH XDG_CONFIG_HOME=/etc XDG_STATE_HOME=/var/lib
USER 8750:8750
VOLUME /var/lib/sandhost
EXPOSE 8750
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8750, 5); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["sandhost"]
CMD ["serve", "--listen", "0.0.0.0:8750", "--insecure-http"]
