"""The expected texts are those that the first release gave for the same bytes."""

import codecs
import random
import subprocess
import sys
from pathlib import Path

import pytest

from bench.formats.text import decode
from bench.scenario.shipped import shipped_scenarios

HERE = Path(__file__).parent
FILES = sorted([*shipped_scenarios(), *HERE.glob("recorded/**/*.txt")])


def samples(insertions):
    """Long and short texts, some with colour codes, each with one of the insertions somewhere in it."""
    chance = random.Random(14)
    for _ in range(100):
        text = chance.choice(FILES).read_text().encode("ascii", "ignore").decode()
        text = text[: chance.choice([40, 80, 5000])] + chance.choice(["", "", "\x1b[0m", "\x1a"])
        place = chance.randrange(len(text) + 1)
        yield text[:place] + chance.choice(insertions) + text[place:]


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "marked"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_unicode_is_read_with_or_without_its_mark(encoding, mark):
    for text in samples(["", "µ", "é – “x”", "тест", "日本語", "🙂"]):
        assert decode((mark + text).encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-32-le", "utf-32-be"])
def test_utf_32_is_read_with_its_mark(encoding):
    for text in samples(["", "µ", "🙂"]):
        assert decode(f"\ufeff{text}".encode(encoding)) == text


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8], ids=["bare", "marked"])
def test_windows_1252_is_read(mark):
    for text in samples([*"µé±°€–’\xa0Ã", "größe – “x”"]):
        assert decode(mark + text.encode("cp1252")) == text


def test_one_odd_byte_is_windows_1252_wherever_it_is():
    for byte in range(128, 256):
        for data in (b"a: %cs\n" % byte, b"name: caf%c" % byte, b"%c: 1\n" % byte):
            assert decode(data) == data.decode("cp1252", errors="replace")
    assert decode(b"a,b\n" * 100_000 + b"\xb5s\n").endswith("\nµs\n")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_utf_16_that_is_cut_short_loses_only_its_last_character(encoding):
    for text in samples([""]):
        assert decode(text.encode(encoding)[:-1]) == text[:-1] + "\ufffd"


def test_nothing_is_no_text():
    assert decode(b"") == decode(codecs.BOM_UTF8) == decode(codecs.BOM_UTF16_LE) == ""


def test_the_library_is_loaded_only_when_a_file_is_read():
    code = "import sys, bench.scenario.tree, bench.results.importing.importer; sys.exit('chardet' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
