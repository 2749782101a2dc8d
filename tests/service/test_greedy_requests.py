"""The largest requests that are allowed, beside a small model that must keep learning and predicting."""

import gzip
import io
import json
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.fake import Handle
from tests.support.system import System
from tests.tables.bodies import stuffed_workbook
from tricklefit import media
from tricklefit.limits import MIB

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")

NAMES = [f"x{number}" for number in range(1, 11)]
HEADER = ",".join([*NAMES, "y"]).encode() + b"\n"
ROW = b"[1,1,1,1,1,1,1,1,1,1]"
SAMPLE = b'{"x":%s,"y":1}' % ROW
TABLE_ROWS = 1_450_000
SAMPLES = "models/big/samples"
WITH_IDS = {"x": [[1] * 150] * 27_000, "id": list(range(27_000))}
MODELS = {
    "small": {"rule": "perceptron", "features": 2},
    "big": {"rule": "perceptron", "features": 10},
    "narrow": {"rule": "logistic", "features": 1},
    "words": {"rule": "perceptron", "features": {"a": "category", "b": "category"}},
    "late": {"rule": "perceptron", "features": 150, "late_labels": {"wait_seconds": 600}},
    "many": {"rule": "multiclass_perceptron", "features": 1, "classes": list(range(2000))},
}


def filled(start, item, end, size=63 * MIB):
    return start + item * (size // len(item)) + end


def table_as(write):
    sink = io.BytesIO()
    write(sink, pa.table(dict.fromkeys([*NAMES, "y"], pa.array(np.ones(TABLE_ROWS)))))
    return sink.getvalue()


def write_arrow(sink, table):
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)


def request(route, media_type, body, status, zipped=False):
    headers = {"content-type": media_type} | ({"content-encoding": "gzip"} if zipped else {})
    return f"/v1/{route}", headers, gzip.compress(body, 1) if zipped else body, status


CASES = {
    "a zipped list and lines": lambda: [
        request(SAMPLES, media.JSON, filled(b"[", SAMPLE + b",", SAMPLE + b"]", 48 * MIB), 202, zipped=True),
        request("models/big/evaluate", media.NDJSON, filled(b"", SAMPLE + b"\n", b"", 48 * MIB), 200),
    ],
    "tiny values and deep nesting": lambda: (
        [
            request(SAMPLES, media.JSON, filled(b"[", b"[],", b"[]]"), 422, zipped=True),
            request(SAMPLES, media.JSON, filled(b'{"x":[[', b"{},", b"1]]}"), 413, zipped=True),
            request(SAMPLES, media.JSON, b"[" * 30 * MIB + b"]" * 30 * MIB, 413, zipped=True),
        ]
        * 2
    ),
    "tables": lambda: (
        [
            request("models/big/evaluate", media.CSV, HEADER + (b"1," * 10 + b"1\n") * TABLE_ROWS, 200),
            request("models/big/evaluate", media.ARROW, table_as(write_arrow), 200),
            request(
                "models/big/evaluate",
                media.PARQUET,
                table_as(lambda to, table: pq.write_table(table, to)),
                200,
            ),
        ]
        * 2
    ),
    "predictions": lambda: [
        request("models/narrow/predict", media.JSON, filled(b'{"x":[', b"[1],", b"[1]]}", 60 * MIB), 200),
        *[request("models/many/predict?top_k=125", media.JSON, b'{"x":[%s[1]]}' % (b"[1]," * 7999), 200)] * 3,
    ],
    "shuffles and ids": lambda: [
        request("models/narrow/samples?shuffle=true", media.CSV, b"x1,y\n" + b"1,1\n" * 8_000_000, 202),
        request("models/words/predict", media.CSV, b"a,b\n" + b"a,b\n" * 7_000_000, 200),
        request("models/late/predict", media.JSON, json.dumps(WITH_IDS).encode(), 200),
    ],
    "workbooks": lambda: [
        request("models/narrow/evaluate", media.BINARY, stuffed_workbook(*stuffing), 413)
        for stuffing in (
            (b"</sheetData>", filled(b"<row>", b"<c/>", b"</row>", 120 * MIB)),
            (b"</worksheet>", filled(b"<mergeCells>", b'<mergeCell ref="A1:B1"/>', b"</mergeCells>")),
            (b"</cellXfs>", filled(b"", b"<xf/>", b"", 7 * MIB)),
            (
                b"</sheetData>",
                b"<row>%s</row>" % (b'<c t="s"><v>0</v></c>' * 2000),
                b"<si><t>%s</t></si>" % (b"a" * MIB),
            ),
        )
    ],
    "packed files and records": lambda: [
        request("models/narrow/evaluate", media.BINARY, body, status)
        for body, status in (
            (gzip.compress(filled(b"x1,y\n", b"1.00000,1\n", b"", 64 * MIB - 5), 1), 200),
            (b"".join(b'{"k%d":1}\n' % number for number in range(4_000_000)), 413),
            (filled(b'[{"x1":1,"y":1,"more":[', b"[],", b"[]]}]", 15 * MIB), 413),
        )
    ],
    "wide inspections": lambda: (
        [
            request(
                "inspect", media.CSV, b",".join(b"c%d" % n for n in range(4000)) + b"\n1" + b",1" * 3999, 200
            )
        ]
        * 6
    ),
}


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    with System(tmp_path_factory.mktemp("greedy")) as system, httpx2.Client(base_url=system.url) as http:
        for name, spec in MODELS.items():
            http.post("/v1/models", json=spec | {"name": name}, timeout=60).raise_for_status()
        yield system


@pytest.fixture
def use_small_model(system):
    """Each call returns the processor time that the API spent meanwhile: a stall is work, not a busy machine."""
    process = psutil.Process(system.apis[0].pid)
    with httpx2.Client(base_url=system.url, timeout=60) as http:
        small = Handle(http, "small")

        def use():
            position, longest = small.learn({"x": [1, 1], "y": 1})["position"], 0
            for body, headers in (({"x": [1, 1]}, None), (b"x1,x2\n1,1\n", {"content-type": media.CSV})):
                before = sum(process.cpu_times()[:2])
                assert small.ok("predict", body, headers)["position"] == position
                longest = max(longest, sum(process.cpu_times()[:2]) - before)
            return longest

        yield use
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        peak = next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    print(f"The API's peak so far: {peak / 1e6:.0f} MB")
    assert peak < 10**9


def post(url, path, headers, body):
    with httpx2.stream("POST", url + path, content=body, headers=headers, timeout=300) as reply:
        assert sum(map(len, reply.iter_raw())) == int(reply.headers["content-length"])
        return reply.status_code


LONGEST = ("a zipped list and lines", "shuffles and ids")


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (case in LONGEST)) for case in CASES]
)
def test_greedy_requests_leave_room_for_a_small_model(system, use_small_model, case):
    requests, waits = CASES[case](), []
    with ThreadPoolExecutor(len(requests)) as threads:
        replies = [threads.submit(post, system.url, *one[:3]) for one in requests]
        while not all(reply.done() for reply in replies):
            waits.append(use_small_model())
            time.sleep(0.02)
    assert [reply.result() for reply in replies] == [status for *_, status in requests]
    assert max(waits) < 1.5


def test_unfinished_uploads_hold_up_neither_small_nor_large_requests(system, use_small_model):
    start = b"POST /v1/models/%s/samples HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    with ExitStack() as stack:
        for name in [b"big", b"missing"] * 16:
            upload = stack.enter_context(socket.create_connection(("127.0.0.1", system.apis[0].port), 60))
            upload.sendall(start % (name, 64 * MIB) + b" " * 32 * MIB)
        use_small_model()
        path, headers, body, status = request(SAMPLES, media.JSON, b"[%s]" % SAMPLE.ljust(3 * MIB), 202)
        assert post(system.url, path, headers, body) == status
