"""Dates and texts become numbers. No network is fitted here."""

from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pytest

from noskew.preprocessing.columns import date_encoding, text_encoding
from noskew.preprocessing.columns.text_encoding import TextEncoder, TextEncoding
from noskew.training.data.dataset import Dataset
from noskew.training.table.field_encodings import expand, fit_encodings


def seconds(*dates):
    return (pd.to_datetime(list(dates)) - pd.Timestamp(0)).total_seconds().to_numpy()


def hourly(start, days):
    return seconds(start) + 3600.0 * np.arange(24 * days)


def encoded_dates(encoding, *dates):
    return pd.DataFrame(date_encoding.encode(encoding, seconds(*dates)), columns=encoding.names)


def texts_dataset(texts, truth, classes=()):
    rows = np.arange(len(texts))
    frame = pd.DataFrame({"text": pd.Series(texts, dtype=object)})
    train, test = rows[rows % 5 > 0], rows[rows % 5 == 0]
    return Dataset(frame, "y", np.asarray(truth), train, test, classes=classes, texts=["text"])


def encoded_texts(dataset, *texts):
    encoding = fit_encodings(dataset, seed=0).encodings["text"]
    stored = msgspec.json.decode(msgspec.json.encode(encoding), type=TextEncoding)
    return pd.DataFrame(TextEncoder(stored).encode(texts), columns=stored.names)


def test_a_date_gives_its_hour_weekday_and_season():
    encoding = date_encoding.fit(hourly("2020-01-01", 800))
    dates = encoded_dates(encoding, "2021-07-04 08:30", "1969-07-15 23:00", "2021-01-04 00:00")
    assert dates["hour"].tolist() == [8.5, 23, 0]
    assert dates["weekday"].tolist() == [6, 1, 0]
    assert dates["weekend"].tolist() == [1, 0, 0]
    assert dates["season cosine"].round().tolist() == [-1, -1, 1]
    assert np.isnan(date_encoding.encode(encoding, np.array([np.nan]))).all()


def test_a_later_date_has_the_trend_of_the_most_recent_rows():
    encoding = date_encoding.fit(hourly("2020-01-01", 100))
    dates = encoded_dates(encoding, "2020-01-11", "2020-04-05", "2020-05-01", "2090-01-01")
    assert dates["trend"].tolist() == [10, 90, 90, 90]


def test_dates_that_span_decades_differ_up_to_their_last_weeks():
    encoding = date_encoding.fit(hourly("2000-01-01", 20 * 365)[::240])
    assert encoded_dates(encoding, "2018-06-01", "2019-06-01")["trend"].diff()[1] == 365


def test_a_cycle_that_training_did_not_go_around_is_left_out():
    days = hourly("2020-01-01", 100)[::24]
    assert date_encoding.fit(days).names == ["trend", "weekday", "weekend"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("300.0HP 3.7L V6!", ["300.0", "hp", "3.7", "l", "v", "6", "!"]),
        ("Ｓtraße  ПРИВЕТ", ["strasse", "привет"]),
        ("很好吃ok", ["很", "好", "吃", "ok"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("a\ud800b", ["a", "b"]),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert text_encoding.split_words(text) == words


@pytest.mark.parametrize(
    ("good", "bad", "unseen_good", "unseen_bad"),
    [
        ("a wonderful thing", "a terrible thing", "so wonderfully made", "so terribly made"),
        ("这个很好吃", "这个很难吃", "真好吃啊", "真难吃啊"),
        ("อาหารอร่อยมาก", "อาหารแย่มาก", "ร้านนี้อร่อยจริง", "ร้านนี้แย่จริง"),
    ],
)
def test_an_unseen_text_is_scored_by_its_pieces(good, bad, unseen_good, unseen_bad):
    dataset = texts_dataset([good, bad] * 30, [1, 0] * 30, classes=["bad", "good"])
    scores = encoded_texts(dataset, unseen_good, unseen_bad)["score 1"]
    assert scores[0] > scores[1] + 0.1


def test_a_number_inside_a_text_keeps_its_size():
    power = np.random.default_rng(0).integers(100, 2000, 200)
    dataset = texts_dataset([f"Engine {each:,}HP" for each in power], power)
    numbers = encoded_texts(dataset, "engine 333.5hp", "Engine 1,234 HP", "Engine")["first number"]
    assert np.expm1(numbers[:2]).tolist() == pytest.approx([333.5, 1234])
    assert numbers[2] < np.log1p(100)


def test_a_rare_word_is_not_stored():
    texts = [f"call me {n % 7}" for n in range(100)]
    texts[:3] = ["call Zebedee Zebedee on 5550199"] * 3
    terms = fit_encodings(texts_dataset(texts, np.arange(100.0)), 0).encodings["text"].terms
    assert "call me" in terms.split("\n")
    assert "zeb" not in terms
    assert "5550199" not in terms


@pytest.mark.parametrize(
    "texts", [["a b", "a c", np.nan] * 20, [chr(0x4E00 + n) for n in range(60)]]
)
def test_every_text_gives_finite_numbers(texts):
    dataset = texts_dataset(texts, np.arange(60.0))
    assert np.isfinite(encoded_texts(dataset, np.nan, None, "", "?", "9" * 400)).all(axis=None)


def test_no_row_is_scored_with_its_own_target_or_a_test_row_s():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{n}x" for n in random.integers(400, size=8)) for _ in range(500)]
    dataset = texts_dataset(texts, random.normal(size=500))
    fields = fit_encodings(dataset, seed=0)
    published = expand(dataset.frame, fields.encodings)
    for column in ("text[score 1]", "text[score 2]"):
        assert np.corrcoef(published[column], dataset.truth)[0, 1] > 0.4, "it memorises noise"
        assert abs(np.corrcoef(fields.frame[column], dataset.truth)[0, 1]) < 0.15

    other_truth = dataset.truth.copy()
    other_truth[dataset.test] *= -1
    other = fit_encodings(replace(dataset, truth=other_truth), seed=0)
    pd.testing.assert_frame_equal(other.frame, fields.frame)
    assert other.encodings != fields.encodings
