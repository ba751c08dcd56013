"""Text is read right, or the run stops and names the option."""

import re

import pytest

from noskew.errors import InvalidInput


def text_of(words):
    return "town,price\n" + "".join(f"{word},{at}\n" for at, word in enumerate(words * 20))


def towns(found):
    return list(dict.fromkeys(row[0] for row in found.rows))


@pytest.mark.parametrize(
    "words",
    [
        ["£12", "£13"],
        ["12 €"],
        ["80 m²", "5 m³"],
        ["20 °C", "3 µg"],
        ["it’s “new”"],
        ["Köln", "Ås"],
        ["Größe", "Straße"],
        ["São Paulo", "Brasília"],
        ["Málaga", "Coruña"],
        ["Orléans", "Besançon"],
        ["città", "però"],
    ],
    ids=ascii,
)
def test_western_files_need_no_option(read, words):
    found = read(text_of(words).encode("cp1252"))
    assert towns(found) == words
    assert re.search("read as cp1252, as in '(.*)'", found.notes)[1] in words[0]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1250", ["Łąka", "Żabia", "Śródmieście"]),
        ("cp1250", ["Gdańsk", "Poznań"]),
        ("cp1250", ["Plzeň", "České Budějovice"]),
        ("cp1250", ["Győr", "Pécs"]),
        ("cp1254", ["Kadın", "Şişli"]),
        ("cp1251", ["Москва", "Казань"]),
        ("gbk", ["南区", "西区"]),
        ("cp932", ["東京", "大阪"]),
        ("mac_roman", ["Köln", "Orléans"]),
    ],
    ids=ascii,
)
def test_other_code_pages_need_the_option_or_a_model_that_knows_the_words(read, encoding, words):
    content = text_of(words).encode(encoding)
    with pytest.raises(InvalidInput, match="in doubt") as refusal:
        read(content)
    offered = re.findall(r"--encoding (\S+) reads '(.*?)'", str(refusal.value))
    advised = next(name for name, word in offered if word in " ".join(words))
    assert towns(read(content, encoding=advised)) == words
    assert towns(read(content, categories=words)) == words


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_needs_no_word(read, encoding):
    found = read(text_of(["Łąka", "東京"]).encode(encoding))
    assert (found.header, towns(found), found.notes) == (["town", "price"], ["Łąka", "東京"], "")


@pytest.mark.parametrize("rows", [1, 150_000])
def test_a_stray_byte_is_refused_with_its_line(read, rows):
    content = ("town,price\n" + "Köln,1\n" * rows).encode() + b"Orl\xe9ans,2\n"
    with pytest.raises(InvalidInput, match=f"line {rows + 2} is not utf-8 text"):
        read(content)


@pytest.mark.parametrize("name", ["klingon", "base64", "unicode_escape", "a\0"])
def test_an_unknown_encoding_is_named(read, name):
    with pytest.raises(InvalidInput, match="is no encoding"):
        read("price\n1\n", encoding=name)
