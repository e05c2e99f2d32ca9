import json
import os
import re
import subprocess
import unicodedata
import urllib.request

import pytest
from functions.worked_examples import ROOT
from harness import wait_until

TEXT = (
    "Le cœur déçu mais l'âme plutôt naïve, Louÿs rêva de crapaüter en canoë au delà des îles,\n"
    "près du mälström où brûlent les novæ.\n\nShort.\n"
)
NEAR = TEXT.replace("novæ", "nuits")


def demo(directory):
    return subprocess.run([ROOT / "examples/demo/run", directory], capture_output=True, text=True)


def test_reads_or_names_each_file_and_survives_the_kill(tmp_path):
    same = {
        b"plain.txt": TEXT.encode(),
        b"-n": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        b'it\'s "$(x)" \\.\ttab\nline\x1b[2J': TEXT.replace("\n", "\r").encode(),
        b"caf\xe9/notepad": TEXT.replace("\n", "\r\n").encode("utf-16"),
        b"caf\xe9/mac": ("\ufeff" + unicodedata.normalize("NFD", TEXT)).encode("utf-16-be"),
        b"wide": TEXT.encode("utf-32"),
    }
    others = {b"z near": NEAR.encode(), b"empty": b""}
    unreadable = {
        b"image.png": b"\x89PNG\r\n\x1a\n\0\0\0\r",
        b"ansi\x1b.txt": TEXT.encode("cp1252"),
        b"cut-short": TEXT.encode("utf-16")[:-1],
        b"unmarked": ("ASCII. " * 20).encode("utf-16-le"),
        b"zero": TEXT.encode() + b"\0",
    }
    directory = tmp_path / "my $files"
    for name, content in (same | others | unreadable).items():
        path = directory / os.fsdecode(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    done = demo(directory)
    assert done.returncode == 0, done.stdout + done.stderr
    totals = dict(re.findall(r"^(\w.*): +(\d+)$", done.stdout, re.MULTILINE))
    assert int(totals.pop("Queue rows inserted")) > 7
    assert totals == {
        "Paragraphs that are at least 80% like another": "7",
        "Items": "7",
        "Results": "7",
        "Results committed twice": "0",
        "Queue rows updated or deleted": "0",
    }
    assert "It held 7 items" in done.stdout and "1 leases expired" in done.stdout
    assert "files read: 8" in done.stdout
    skipped = re.findall(r"^  skipped (.*): not text in UTF-8", done.stdout, re.MULTILINE)
    assert skipped == ["ansi .txt", "cut-short", "image.png", "unmarked", "zero"]
    assert "z near:1" in done.stdout and "où brûlent les nuits." in done.stdout
    assert "\x1b" not in done.stdout


def test_says_why_it_has_nothing_to_do(tmp_path):
    missing, empty = demo(tmp_path / "missing"), demo(tmp_path)
    assert missing.returncode == 1 and "is not a directory" in missing.stderr
    assert empty.returncode == 1 and "has a paragraph of 60 characters" in empty.stderr


@pytest.mark.extra
def test_leaves_the_dashboard_open_on_a_running_job(tmp_path):
    (tmp_path / "plain.txt").write_text(TEXT)
    variables = os.environ | {"DEMO_UI": "1", "DEMO_LISTEN": "127.0.0.1:0"}
    command = [ROOT / "examples/demo/run", tmp_path]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(line.split()[4] for line in process.stdout if "dashboard is at" in line)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def stages_at_work():
                jobs = json.load(direct.open(f"{url}api/jobs"))["jobs"]
                return [job["name"] for job in jobs if job["done"] > 0]

            wait_until(lambda: stages_at_work() == ["sign, round 1", "recheck, round 1"])
        finally:
            process.terminate()
    assert process.returncode == 0
