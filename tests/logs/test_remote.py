"""URLs, against servers on loopback. No client may look anywhere else."""

import gzip
import io

import pyarrow as pa
import pytest
from logs.reading import read, refusal, seconds
from logs.servers import REPOSITORY, Files, cloud_storage, serving
from pyarrow import fs, parquet

from freshctr.logs import open_log

SITES = [f"s{n * 7919 % 10_007}" for n in range(20_000)]
EXPECTED = {"site": SITES, "@label": [1] * len(SITES)}
CSV = ("click,site\n" + "".join(f"1,{site}\n" for site in SITES)).encode()


def parquet_bytes():
    table = pa.table({"click": EXPECTED["@label"], "site": SITES})
    parquet.write_table(table, out := io.BytesIO(), row_group_size=8000)
    return out.getvalue()


FILES = {"a.csv": CSV, "a.csv.gz": gzip.compress(CSV), "a.parquet": parquet_bytes()}
DAYS = {f"ads/day=2025-03-0{n}/{name}": FILES[name] for n, name in enumerate(FILES, 1)}
STORED = DAYS | {"ads/_SUCCESS": b"done", "my ads/a b.csv": CSV}

pytestmark = pytest.mark.usefixtures("loopback_only")


@pytest.fixture(scope="module")
def s3(loopback_only):
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    loopback_only.setenv("AWS_ENDPOINT_URL", endpoint)
    store = fs.S3FileSystem(
        region="us-east-1", endpoint_override=endpoint, allow_bucket_creation=True
    )
    store.create_dir("logs")
    for name, content in STORED.items():
        with store.open_output_stream(f"logs/{name}", compression=None) as file:
            file.write(content)
    yield "s3://logs"
    server.stop()


@pytest.fixture
def gs(monkeypatch):
    with cloud_storage(STORED) as url:
        monkeypatch.setenv("CLOUD_STORAGE_EMULATOR_ENDPOINT", url)
        yield "gs://anonymous@logs"  # or else the client looks for credentials


@pytest.fixture
def hf(hub):
    hub.files |= STORED
    return f"hf://{REPOSITORY}"


@pytest.fixture
def web():
    with serving(Files, dict(FILES)) as server:
        yield server


@pytest.mark.parametrize("scheme", ["s3", "gs", "hf"])
def test_folders_globs_and_files(scheme, request):
    bucket = request.getfixturevalue(scheme)
    found = read(f"{bucket}/ads/")
    assert found["site"] == SITES * 3
    assert sorted(set(found["@time"])) == seconds("2025-03-01", "2025-03-02", "2025-03-03")
    assert read(f"{bucket}/ads", last="1d")["@time"] == seconds("2025-03-03") * len(SITES)
    assert read(f"{bucket}/my ads/a b.csv") == EXPECTED
    names = [file.name for file in open_log(f"{bucket}/ads/*/*.csv*").files]
    shown = bucket.replace("anonymous@", "")
    assert names == [f"{shown}/ads/day=2025-03-01/a.csv", f"{shown}/ads/day=2025-03-02/a.csv.gz"]
    assert len(open_log(bucket).files) == 4
    assert f"no file or folder '{shown}/nothing'" in refusal(f"{bucket}/nothing")


def test_days_outside_the_window_are_never_fetched(hf, hub):
    read(f"{hf}/ads", since="2025-03-02", until="2025-03-02")
    assert set(hub.fetched) == {"ads/day=2025-03-02/a.csv.gz"}


def test_an_absent_bucket_is_named(s3):
    assert "no file or folder 's3://other/ads'" in refusal("s3://other/ads")


@pytest.mark.parametrize("name", FILES)
def test_web_files(name, web):
    assert read(f"{web.url}/{name}?signature=day_3") == EXPECTED
    assert len(web.fetched) < 16


def test_a_server_without_ranges_serves_text_and_names_the_cause_for_parquet(web):
    web.has_ranges = False
    assert read(f"{web.url}/a.csv.gz") == EXPECTED
    assert "range requests" in refusal(f"{web.url}/a.parquet")


def test_a_dropped_connection_is_never_a_normal_end(web):
    web.cut_at = CSV.index(b"\n", 100_000) + 1
    assert f"Cannot read {web.url}/a.csv" in refusal(f"{web.url}/a.csv", skip_bad_rows=True)


def test_messages_give_the_status_and_keep_secrets(web):
    web.denied.add("a.csv")
    web.files["bad.csv"] = b"click,site\n2,a\n"
    signed = web.url.replace("//", "//me:hunter2@") + "/{}?signature=hunter2"
    for name, cause in (("a.csv", "403"), ("absent.csv", "404"), ("bad.csv", "row 2")):
        message = refusal(signed.format(name))
        assert f"{web.url}/{name}" in message
        assert cause in message
        assert "hunter2" not in message
