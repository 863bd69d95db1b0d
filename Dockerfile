FROM python:3.11-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/aer \
    && /opt/aer/bin/pip install --no-cache-dir --constraint constraints.txt ".[all]"

FROM python:3.11-slim
# A named volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-log-init --home-dir /var/lib/aer aer \
    && install -d -o aer -g aer -m 700 /var/lib/aer
COPY --from=build /opt/aer /opt/aer
ENV PATH=/opt/aer/bin:$PATH AER_HOME=/var/lib/aer PYTHONUNBUFFERED=1
USER 10001
WORKDIR /var/lib/aer
EXPOSE 7070
ENTRYPOINT ["aer"]
CMD ["serve", "--host", "0.0.0.0", "--port", "7070"]
