FROM python:3.12-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && rm -r /source \
    && useradd --create-home vetoline \
    && install -d -o vetoline -m 700 /data \
    && vetoline init /project

# /project holds the starter's graders and policy; mount your own over it.
WORKDIR /project
USER vetoline
ENV VETOLINE_STORE=/data
ENTRYPOINT ["vetoline"]
CMD ["serve"]
