"""Images and audio: what is sent, what is counted, and what is refused."""

import base64
import io
import itertools
import json
import socket
import struct
import time
import wave
import zlib

import numpy as np
import pytest
from pytest import approx

from support.mock import Mock
from support.replies import refusal

ONCE = "--concurrency 1 --warmup 0 --window whole --power none"
IMAGE_TOKENS, AUDIO_TOKENS_PER_S = 100, 25
JPEG, GIF = b"\xff\xd8\xff a photograph", b"GIF89a a drawing"
AZURE = "TIMESTAMP,NumImages,ContextTokens,GeneratedTokens\n"


def pixels_of(png):
    """zlib checks the stream's own checksum."""
    assert png[:8] == b"\x89PNG\r\n\x1a\n"
    at, chunks = 8, []
    while at < len(png):
        end = at + 8 + struct.unpack_from(">I", png, at)[0]
        assert struct.unpack_from(">I", png, end)[0] == zlib.crc32(png[at + 4 : end])
        chunks.append((png[at + 4 : at + 8], png[at + 8 : end]))
        at = end + 4
    assert [name for name, _ in itertools.groupby(c[0] for c in chunks)] == [
        b"IHDR",
        b"IDAT",
        b"IEND",
    ]
    width, height = struct.unpack_from(">II", chunks[0][1])
    stream = zlib.decompress(b"".join(data for name, data in chunks if name == b"IDAT"))
    rows = np.frombuffer(stream, np.uint8).reshape(height, 1 + 3 * width)
    assert rows[0, 0] == 0 and set(rows[1:, 0]) == {2}  # no filter, and then the row above
    return rows[:, 1:].cumsum(axis=0, dtype=np.uint8).reshape(height, width, 3)


def samples_of(wav):
    with wave.open(io.BytesIO(wav)) as file:
        assert file.getparams()[:3] == (1, 2, 16000) and len(wav) == 44 + 2 * file.getnframes()
        return np.frombuffer(file.readframes(file.getnframes()), "<i2")


def silence(seconds):
    with wave.open(out := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bytes(int(32000 * seconds)))
    return out.getvalue()


def item_of(part):
    """A text as a string, and a file as its bytes."""
    if part["type"] == "text":
        return part["text"]
    if part["type"] == "input_audio":
        return base64.b64decode(part["input_audio"]["data"], validate=True)
    return base64.b64decode(part["image_url"]["url"].partition(";base64,")[2], validate=True)


def items_of(message):
    content = message["content"]
    return [content] if isinstance(content, str) else [item_of(part) for part in content]


def files_of(request):
    messages = request.body["messages"]
    return [item for message in messages for item in items_of(message) if isinstance(item, bytes)]


def tokens_of(item):
    if isinstance(item, str):
        return len(item.split())
    if item.startswith(b"RIFF"):  # in whole seconds, as real encoders round up
        return AUDIO_TOKENS_PER_S * -(-len(samples_of(item)) // 16000)
    return IMAGE_TOKENS


def counting(request, cost=tokens_of):
    if request.generates and "messages" in request.body:
        items = [item for message in request.body["messages"] for item in items_of(message)]
        return request.plain(prompt=sum(map(cost, items)))


@pytest.fixture
def send(dyno, mock):
    def send(flags, requests=2, answer=counting, kind=Mock):
        server = mock(everything=answer, kind=kind)
        run = dyno.run(server.url, f"{ONCE} --requests {requests} --output-tokens 6 {flags}")
        run.requests = server.requests
        return run, server.loaded

    return send


@pytest.mark.parametrize("width, height", [(16, 16), (17, 33), (301, 47), (1024, 768)])
def test_every_image_is_valid_and_differs_throughout(send, width, height):
    run, loaded = send(f"--images 2 --image-size {width}x{height} --input-tokens 20")
    assert run.succeeded().result["server"]["api"] == "chat" and not run.checks
    probes = [r for r in run.requests if r.generates and not r.is_load]
    images = [pixels_of(file) for request in loaded + probes for file in files_of(request)]
    assert len(images) == 4 + 3 and {image.shape for image in images} == {(height, width, 3)}
    for one, other in itertools.combinations(images, 2):
        assert (one != other).any(axis=2).mean(axis=1).min() > 0.8  # of each row's pixels
    media = run.point["media"]
    assert (media["text_tokens"]["max"], media["media_tokens"]["min"]) == (20, 2 * IMAGE_TOKENS)
    assert run.point["input_tokens"]["mean"] == 220 and media["audio_s_per_s"] is None


def test_an_image_compresses_like_a_photograph(send):
    (png,) = files_of(send("--image-size 1024x1024", requests=1)[1][0])
    assert 0.25 < len(png) / (3 * 1024 * 1024) < 0.6 and pixels_of(png).std() > 20


def test_the_salt_decides_the_content_and_the_seed_the_amounts(send):
    def files(flags):
        media = "--images 0-3 --image-size 16x16 --audio-length 100ms-2s"
        return [files_of(request) for request in send(f"{media} {flags}", requests=8)[1]]

    def amounts(requests):
        return [list(map(len, files)) for files in requests]

    first, fresh = files("--salt a"), files("")
    assert first == files("--salt a") and len({len(each) for each in first}) > 1
    assert not set(sum(first, [])) & set(sum(fresh, []))
    assert amounts(first) == amounts(fresh) != amounts(files("--salt a --seed 1"))


@pytest.mark.parametrize("seconds", [0.1, 0.9375, 0.94, 1.000125, 31])
def test_every_second_of_audio_is_new(send, seconds):
    run, loaded = send(f"--audio-length {seconds}s --input-tokens 20")
    one, other = (samples_of(*files_of(request)) for request in loaded)
    assert len(one) == len(other) == round(16000 * seconds)
    assert all(
        (one[at : at + 16000] != other[at : at + 16000]).any()
        for at in range(0, len(one) - 2, 16000)
    )
    assert 100 < np.abs(one.astype(int)).max() < 30000
    media = run.succeeded().point["media"]
    assert media["audio_s_per_s"] == approx(seconds * run.point["requests_per_s"])
    assert media["text_tokens"]["max"] == 20 and not run.checks


def test_clips_of_many_lengths_get_the_servers_own_counts(dyno, send):
    run, loaded = send("--audio-length 1s-5s --input-tokens 20", requests=6)
    lines = run.succeeded().lines("requests.jsonl")
    assert [line["media_tokens"] for line in lines] == [tokens_of(*files_of(r)) for r in loaded]
    assert not run.checks
    again = json.loads(dyno(f"report {run.folder} --format json").stdout)
    assert again["points"][0]["media"] == run.point["media"]


class SlowReader(Mock):
    """Reads a large body only after a pause, by when the client's kernel has taken all of it."""

    PAUSE_S = 0.3

    def __init__(self, **options):
        super().__init__(**options)
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)

    def _read_body(self, reader, size):
        time.sleep(self.PAUSE_S * (size > 30000))
        return reader.read(size)


@pytest.mark.parametrize("size", ["160x160", "512x512"])
def test_an_upload_lasts_until_the_kernel_has_sent_it(send, size):
    run, _ = send(f"--image-size {size} --input-tokens 20", kind=SlowReader)
    media = run.succeeded().point["media"]
    assert media["upload_ms"]["min"] > 1000 * SlowReader.PAUSE_S * 0.9
    after_ms = media["ttft_after_upload_ms"]["mean"]
    assert after_ms > 0 and after_ms + media["upload_ms"]["mean"] == approx(
        run.point["ttft_ms"]["mean"]
    )


def test_a_server_that_drops_media_is_found_out(send):
    def drops(request):
        return counting(request, lambda item: tokens_of(item) if isinstance(item, str) else 0)

    run, _ = send("--image-size 16x16", answer=drops)
    assert run.checks == {"media-uncounted"} and run.point["media"]["media_tokens"] is None


def test_a_server_that_refuses_media_gets_no_load(send):
    def refuses(request):
        return request.generates and files_of(request) and refusal("not a multimodal model")

    run, loaded = send("--images 1", answer=refuses)
    assert run.refused("an image", "not a multimodal model") and not loaded


def test_media_count_towards_the_context(send):
    run, loaded = send("--images 3 --image-size 16x16 --input-tokens 20 --context-tokens 300")
    assert run.refused("300 tokens of media", "326") and not loaded


@pytest.mark.parametrize(
    "flags, phrases",
    [
        ("--images 1 --api completions", ["completions", "no images", "chat"]),
        ("--audio-length 1s --api embeddings", ["no audio", "chat or transcription"]),
        ("--images 1 --api transcription", ["no images"]),
        ("--api transcription --input-tokens 9", ["only audio", "--input-tokens"]),
        ("--api transcription --turns 2", ["--turns"]),
        ("""--api transcription --extra-body '{"response_format": "srt"}'""", ["only as JSON"]),
        ("--images 1 --turns 2", ["--images", "--turns"]),
        ("--images 0 --image-size 64x64", ["no effect"]),
        ("--image-size 64", ["1024x768"]),
        ("--images 5 --image-size 8192x8192", ["pixels"]),
        ("--audio-length 2h", ["1h"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_work_is_refused_before_a_launch(dyno, tmp_path, flags, phrases):
    dyno.run("http://127.0.0.1:1", f"{flags} -- touch launched").refused(*phrases)
    assert not (tmp_path / "launched").exists()


def test_so_is_a_url_whose_route_takes_no_images(dyno, mock):
    server = mock()
    dyno.run(f"{server.url}/v1/completions", "--images 1").refused("no images")
    assert not server.requests


@pytest.fixture
def send_rows(send, tmp_path):
    """The data set is not in the working folder."""
    (folder := tmp_path / "set").mkdir()
    for name, content in {"a.jpg": JPEG, "b.gif": GIF, "c.wav": silence(2), "d.txt": b"?"}.items():
        (folder / name).write_bytes(content)

    def send_rows(rows, flags="--no-salt", requests=None, name="rows.jsonl"):
        text = rows if isinstance(rows, str) else "".join(json.dumps(row) + "\n" for row in rows)
        (folder / name).write_text(text)
        return send(f"--dataset set/{name} {flags}", requests or len(rows))

    return send_rows


def said(role, content):
    return {"role": role, "content": content}


def chat(*contents):
    return [said(("user", "assistant")[i % 2], content) for i, content in enumerate(contents)]


ENCODED = base64.b64encode(JPEG).decode()
TEXT = {"type": "text", "text": "Q"}
ROWS = [
    ({"prompt": "Q", "image": "a.jpg"}, [[JPEG, "Q"]]),
    ({"question": "Q", "Image Path": "file://b.gif", "system": "S"}, [["S"], [GIF, "Q"]]),
    ({"text": "Q", "image": ENCODED}, [[JPEG, "Q"]]),
    ({"text": "Q", "images": [f"data:image/jpeg;base64,{ENCODED}"]}, [[JPEG, "Q"]]),
    ({"text": "Q", "image": {"bytes": None, "path": "a.jpg"}}, [[JPEG, "Q"]]),
    ({"audio": "c.wav"}, [[silence(2)]]),
    (
        {"instruction": "A<audio>B<image>", "images": ["a.jpg"], "audios": ["c.wav"]},
        [["A", silence(2), "B", JPEG]],
    ),
    (
        {"image": "a.jpg", "conversations": [{"from": "human", "value": "<image>\nQ"}]},
        [[JPEG, "\nQ"]],
    ),
    ({"messages": chat("<image>Q", "A"), "images": ["b.gif"]}, [[GIF, "Q"]]),
    (
        {"messages": chat("Q<image>", "A", "<image>R", "B"), "images": ["a.jpg", "b.gif"]},
        [["Q", JPEG], ["A"], [GIF, "R"]],
    ),
    ({"messages": chat([TEXT, {"type": "image"}]), "images": ["a.jpg"]}, [["Q", JPEG]]),
    ({"messages": chat([TEXT, {"type": "audio", "audio": "c.wav"}])}, [["Q", silence(2)]]),
    (
        {"messages": chat([TEXT, {"type": "image_url", "image_url": {"url": "b.gif"}}])},
        [["Q", GIF]],
    ),
    ({"text": "Q", "image_1": "a.jpg", "image_2": "b.gif", "image_3": None}, [[JPEG, GIF, "Q"]]),
    ({"text": "Q", "file_name": "a.jpg"}, [[JPEG, "Q"]]),
    ({"messages": [said("user", "Q") | {"images": [ENCODED, "b.gif"]}]}, [["", JPEG, GIF, "Q"]]),
]


def test_a_rows_files_go_where_it_says(send_rows):
    run, loaded = send_rows([row for row, _ in ROWS])
    sent = [list(map(items_of, request.body["messages"])) for request in loaded]
    assert sent == [messages for _, messages in ROWS]
    assert (
        loaded[1]
        .body["messages"][1]["content"][0]["image_url"]["url"]
        .startswith("data:image/gif;")
    )
    lines = run.succeeded().lines("requests.jsonl")
    assert [line["media_files"] for line in lines] == [len(files_of(r)) for r in loaded]
    assert sum(line.get("audio_ms", 0) for line in lines) == 6000 and not run.checks
    assert run.point["media"]["media_tokens"] is None and "not sent" not in run.stderr


def test_a_file_url_is_decoded_unless_it_names_a_file_as_it_is(send_rows, tmp_path):
    (spaced := tmp_path / "set/é 1.jpg").write_bytes(JPEG)
    (literal := tmp_path / "set/5%25.gif").write_bytes(GIF)
    starts = ["file://", "file:", "file://localhost"]
    urls = [spaced.as_uri().replace("file://", start) for start in starts] + [f"file://{literal}"]
    _, loaded = send_rows([{"text": "Q", "image": url} for url in urls])
    assert [files_of(request) for request in loaded] == [[JPEG]] * 3 + [[GIF]]


def test_the_salt_comes_before_a_rows_files(send_rows):
    rows = [ROWS[0][0], ROWS[5][0], {"messages": chat("<image>", "A", "Q"), "images": ["a.jpg"]}]
    for request in send_rows(rows, "")[1]:
        salt, file, *_ = items_of(request.body["messages"][0])
        assert len(salt.split()) == 4 and isinstance(file, bytes)


def test_a_name_that_is_no_file_or_a_second_name_is_not_sent(send_rows):
    rows = [{"text": "Q", "source": "gone.jpg"}, {"text": "Q", "path": "a.jpg", "image": "a.jpg"}]
    run, loaded = send_rows(rows)
    assert [files_of(request) for request in loaded] == [[], [JPEG]] and "source" in run.stderr


def test_a_parts_settings_stay_when_its_file_is_read(send_rows):
    text = TEXT | {"cache_control": {"type": "ephemeral"}}
    image = {"type": "image_url", "image_url": {"url": "a.jpg", "detail": "low"}, "max_pixels": 9}
    _, (request,) = send_rows([{"messages": chat([text, image])}])
    inline = image | {"image_url": INLINE["image_url"] | {"detail": "low"}}
    assert request.body["messages"][0]["content"] == [text, inline]


def test_a_table_may_name_files(send_rows):
    table = "\ufeffQuestion,Images\r\nQ,a.jpg\r\nR,\"['a.jpg', 'b.gif']\"\r\nS,\r\n"
    _, loaded = send_rows(table, requests=3, name="rows.csv")
    assert [files_of(request) for request in loaded] == [[JPEG], [JPEG, GIF], []]


INLINE = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{ENCODED}"}}


@pytest.mark.parametrize("row", [ROWS[0][0], {"messages": chat([TEXT, INLINE])}])
def test_files_that_are_sent_again_are_a_finding(send_rows, row):
    run, _ = send_rows([row, {"messages": chat("no file")}], "", requests=5)
    assert run.succeeded().finding("media-repeated")["message"].startswith("2 of 5 requests")


@pytest.mark.parametrize("is_batch", [False, True])
def test_a_schemas_field_is_not_counted_as_an_image(send_rows, is_batch):
    schema = {"properties": {"image_url": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "show", "parameters": schema}}]
    rows = [{"messages": chat(content), "tools": tools} for content in ("Q", [TEXT, INLINE])]
    batch = [{"url": "/v1/chat/completions", "body": row} for row in rows]
    run, _ = send_rows(batch if is_batch else rows)
    assert [line.get("media_files", 0) for line in run.lines("requests.jsonl")] == [0, 1]


def test_each_point_takes_rows_that_are_still_cold(send_rows):
    run, _ = send_rows([ROWS[0][0]] * 5, "--repeats 3", requests=2)
    assert [line["row"] for line in run.lines("requests.jsonl")] == [1, 2, 3, 4, 5, 1]
    checks = [{finding["check"] for finding in point["findings"]} for point in run.points]
    assert ["media-repeated" in each for each in checks] == [False, False, True]


def test_sessions_with_media_get_a_warning(send, tmp_path):
    (tmp_path / "log.jsonl").write_text(json.dumps({"messages": chat([TEXT, INLINE], "A", "Q")}))
    assert "media caches" in send("--sessions log.jsonl", requests=1)[0].succeeded().stderr


def test_a_changed_file_changes_the_fingerprint(send_rows, tmp_path):
    before = send_rows([ROWS[0][0]])[0].result["workload"]
    assert send_rows([ROWS[0][0]])[0].result["workload"] == before
    (tmp_path / "set/a.jpg").write_bytes(JPEG + b"!")
    assert send_rows([ROWS[0][0]])[0].result["workload"] != before


@pytest.mark.parametrize(
    "row, flags, phrases",
    [
        ({"text": "Q", "image": "lost.png"}, "", ["line 1", "set/lost.png", "No such file"]),
        ({"text": "Q", "image": "d.txt"}, "", ["d.txt", "PNG"]),
        ({"text": "Q", "image": "."}, "", ["plain file"]),
        ({"text": "Q", "image": "data:image/png;base64,?"}, "", ["base64"]),
        ({"text": "Q", "image": "http://127.0.0.1:1/a.png"}, "", ["downloads nothing"]),
        ({"text": "<image><image>", "image": "a.jpg"}, "", ["2 of <image>", "1 such file"]),
        ({"text": "Q", "image": "a.jpg"}, "--input-tokens 32", ["--input-tokens"]),
        ({"text": "Q", "image": "a.jpg"}, "--api completions", ["no images"]),
        ({"text": "Q", "image": "a.jpg"}, "--api transcription", ["one audio file"]),
        ({"text": "Q", "image": "a.jpg"}, "--images 1", ["plain prompts"]),
        ({"audio_filepath": "c.wav", "offset": 1.5}, "--api transcription", ["offset"]),
        ({"text": "Q <image>", "image": ""}, "", ["1 of <image> and 0"]),
        ({"messages": [{"role": "system", "content": "S", "images": ["a.jpg"]}]}, "", ["a user's"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_row_that_cannot_be_sent_is_refused(send_rows, row, flags, phrases):
    run, _ = send_rows([row], flags)
    assert run.refused(*phrases) and not run.requests


def test_plain_rows_may_get_synthetic_images(send_rows):
    run, (request,) = send_rows([{"prompt": "Q R"}], "--no-salt --image-size 16x16")
    assert items_of(request.body["messages"][0])[0] == "Q R"
    assert run.point["media"]["text_tokens"]["max"] == 2 and len(files_of(request)) == 1


def test_azures_images_count_towards_its_lengths(dyno, mock, tmp_path):
    rows = [(0, 40), (2, 250), (1, 30), (9, 50)]
    lines = [f"2027-01-01T12:00:00.{i}Z,{n},{tokens},6\n" for i, (n, tokens) in enumerate(rows)]
    (tmp_path / "azure.csv").write_text(AZURE + "".join(lines))
    server = mock(everything=counting)
    flags = "--trace azure.csv --image-size 32x32 --context-tokens 600 --warmup 0 --power none"
    run = dyno.run(server.url, flags).succeeded()
    assert sorted(len(files_of(request)) for request in server.loaded) == [0, 1, 2]
    sent = sorted(run.lines("requests.jsonl"), key=lambda line: line["row"])
    assert [line["input_tokens"] for line in sent] == [40, 250, IMAGE_TOKENS + 5]
    assert run.result["data"]["rows_over_context"] == 1 and not run.checks
    assert run.result["data"]["lengthened_rows"] == 1 and "--image-size" in run.stdout


@pytest.mark.parametrize(
    "flags, tokens",
    [
        ("--images 2 --image-size 100x64 --audio-length 2s", 2 * 4 * 2 + 50),
        ("--images 1 --api responses", 256),
        ("--images 1 --api messages", 256),
    ],
)
def test_the_simulator_counts_media(dyno, flags, tokens):
    run = dyno.run(dyno.sim(), f"{ONCE} --requests 2 --lengths 40:4 {flags}").succeeded()
    assert run.point["media"]["media_tokens"]["min"] == tokens and not run.checks
    assert run.point["input_tokens"]["max"] == 40 + tokens
