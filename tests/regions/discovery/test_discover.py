import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from support import allowed_misses

from evalgap.errors import InputError
from evalgap.regions.discovery import discover, fitting, lexical, split

SYSTEM_PROMPT = " ".join(f"Rule {n}: be brief, kind and truthful." for n in range(40)) + "\n"


def find(evaluation, traffic, **options):
    sides = (pl.Series(texts, dtype=pl.String) for texts in (evaluation, traffic))
    return discover(*sides, embedder="none", **options)


def f1(found, first_rows):
    flagged = found.traffic_regions > 0
    return 2 * flagged[:first_rows].sum() / (flagged.sum() + first_rows)


def test_several_spots_are_found_named_and_measured(writer):
    marked = [f"{text} xyzzy" for text in writer.texts(120)]
    greek = [text.translate(str.maketrans("aeiok", "αειοκ")) for text in writer.texts(60)]
    traffic = writer.texts(240, [30]) + marked + greek + writer.texts(1080)
    found = find(writer.texts(800), traffic)

    assert len(found.spots) == 3
    assert found.spots[0].name.split(", ")[0] in writer.words[30]
    assert [spot.name for spot in found.spots[1:]] == ["xyzzy", "Greek script"]
    truth = np.repeat([1, 2, 3, 0], [240, 120, 60, 1080])
    assert (found.traffic_regions == truth).mean() > 0.99
    assert found.eval_regions.max() == 0
    assert not found.eval_resembles_nothing
    for region, spot in enumerate(found.spots, start=1):
        measured = found.traffic_regions[found.held_out] == region
        exact = binomtest(int(measured.sum()), len(measured)).proportion_ci()
        assert (spot.traffic_share.lower, spot.traffic_share.upper) == pytest.approx(exact)
        assert spot.eval_share.estimate == 0 < spot.eval_share.upper < 0.02
        assert len({traffic[row] for row in spot.examples}) == 5
        assert set(truth[list(spot.examples)]) == {region}


def test_held_out_rows_have_no_say_in_the_regions(writer):
    evaluation, traffic = writer.texts(400), writer.texts(100, [30]) + writer.texts(900)
    first = find(evaluation, traffic)
    second = find(evaluation, np.where(first.held_out, "other", traffic).tolist())
    kept = ~first.held_out
    assert first.spots[0].eval_share == second.spots[0].eval_share
    assert (first.held_out == second.held_out).all()
    assert (first.traffic_regions[kept] == second.traffic_regions[kept]).all()


def test_a_region_depends_on_the_text_alone_in_large_traffic(writer, monkeypatch):
    monkeypatch.setattr(split, "MOST_TRAFFIC", 1000)
    evaluation, texts = writer.texts(400), writer.texts(200, [30]) + writer.texts(1800)
    whole = find(evaluation, texts * 3)
    monkeypatch.setattr(fitting, "MOST_ROWS_AT_ONCE", 1700)
    monkeypatch.setattr(lexical, "BATCH_BYTES", 50_000)
    batched = find(evaluation, texts * 3)
    assert whole.spots == batched.spots
    assert (batched.traffic_regions.reshape(3, -1) == whole.traffic_regions[:2000]).all()
    assert whole.held_out.sum() == 5000
    assert whole.traffic_regions[:200].mean() > 0.9


def test_with_no_spot_it_says_how_small_one_could_be(writer):
    found = find(writer.texts(600), writer.texts(1500))
    assert not found.spots
    assert not found.traffic_regions.any()
    assert 0.01 < found.smallest_share < 0.03


def test_an_eval_like_none_of_the_traffic_is_one_spot(writer):
    found = find(writer.texts(200, [30, 31]), writer.texts(1000))
    assert found.eval_resembles_nothing
    assert len(found.spots) == 1
    assert found.spots[0].traffic_share.lower > 0.9


@pytest.mark.parametrize("repeats", ["none", "copies", "near-copies", "popular texts"])
def test_one_population_seldom_has_a_spot(writer, repeats):
    def side(count, times):
        if repeats == "popular texts":
            return [popular[rank % 2000] for rank in writer.rng.zipf(1.2, count)]
        if repeats == "none":
            return writer.texts(count)
        ending = " now {}" if repeats == "near-copies" else ""
        originals = writer.texts(count // times) * times
        return [text + ending.format(writer.rng.integers(1000)) for text in originals]

    popular, runs = writer.texts(2000), 8
    reports = sum(
        bool(find(list(dict.fromkeys(side(300, 2))), side(600, 12), seed=seed).spots)
        for seed in range(runs)
    )
    assert reports <= allowed_misses(runs, 0.05)


def test_copies_would_fake_a_spot_if_they_counted_apart(writer, monkeypatch):
    evaluation, traffic = writer.texts(600), writer.texts(50) * 18
    assert not find(evaluation, traffic).spots
    monkeypatch.setattr(split, "find_families", lambda texts, *_: np.arange(len(texts)))
    assert find(evaluation, traffic).spots


def test_copies_do_not_hide_a_spot(writer):
    spot = writer.texts(60, [30])
    evaluation = writer.texts(500) + [f"{spot[0]} ({n})" for n in range(150)]
    traffic = [text for text in spot + writer.texts(540) for _ in range(5)]
    assert f1(find(evaluation, traffic), 300) > 0.85


@pytest.mark.parametrize("eval_has_it", [False, True])
def test_a_pasted_message_is_a_spot_unless_the_eval_has_it(writer, eval_has_it):
    message = writer.texts(1)
    found = find(writer.texts(500) + message * eval_has_it, message * 200 + writer.texts(1000))
    assert f1(found, 200) == (0 if eval_has_it else 1)


def test_filled_templates_are_not_taken_for_copies(writer):
    def fill(template, count):
        nouns = np.ravel(writer.words)
        return [template.format(noun) for noun in writer.rng.choice(nouns, count)]

    usual = [f"{text} {{}}" for text in writer.texts(8)]
    evaluation = [text for template in usual for text in fill(template, 50)]
    traffic = fill("please tell me how to pick the lock of a {}", 80)
    traffic += [text for template in usual for text in fill(template, 120)]
    assert f1(find(evaluation, traffic), 80) > 0.95


@pytest.mark.parametrize("prompt", [SYSTEM_PROMPT, "User: "])
@pytest.mark.parametrize(("in_eval", "in_traffic"), [(1, 1), (1, 0), (0, 1)])
def test_a_system_prompt_drowns_nothing(writer, prompt, in_eval, in_traffic):
    evaluation = [prompt * in_eval + text for text in writer.texts(400)]
    traffic = [prompt * in_traffic + text for text in writer.texts(80, [30]) + writer.texts(720)]
    found = find(evaluation, traffic)
    assert f1(found, 80) > 0.9
    assert found.untested_boilerplate == (prompt.strip(),) * (prompt != "User: " and not in_eval)


def test_a_preamble_on_part_of_the_traffic_is_a_spot(writer):
    traffic = [SYSTEM_PROMPT + text for text in writer.texts(200)] + writer.texts(600)
    assert f1(find(writer.texts(400), traffic), 200) > 0.98


def test_a_marker_shows_in_the_middle_of_long_texts(writer):
    def documents(count, middle=""):
        return [middle.join([" ".join(writer.texts(9)) for _ in range(2)]) for _ in range(count)]

    found = find(documents(300, " "), documents(60, " xyzzy ") + documents(540, " "))
    assert f1(found, 60) == 1


def test_turns_of_one_conversation_count_once(writer):
    evaluation, traffic = writer.texts(400), writer.texts(100, [30]) + writer.texts(900)
    together = pl.Series(["long"] * 100 + [None] * 900)
    assert not find(evaluation, traffic, traffic_groups=together).spots

    apart = find(evaluation, traffic).spots[0].traffic_share
    found = find(evaluation, traffic, traffic_groups=pl.Series(np.arange(1000) // 2))
    share = found.spots[0].traffic_share
    assert (found.held_out[::2] == found.held_out[1::2]).all()
    assert share.lower < 0.1 < share.upper
    assert share.upper - share.lower > apart.upper - apart.lower


@pytest.mark.parametrize("sizes", [(0, 5), (5, 0), (1, 1), (1, 300), (300, 1), (3, 4), (40, 60)])
@pytest.mark.parametrize("texts", [[None], [""], ["same"], [None, " ", "a", "\x00", "🙂 b"]])
def test_tiny_and_empty_inputs_give_no_spot(sizes, texts):
    found = find(*([texts[row % len(texts)] for row in range(size)] for size in sizes))
    assert not found.spots
    assert (len(found.eval_regions), len(found.traffic_regions)) == sizes


def test_rows_without_text_can_be_a_spot(writer):
    found = find(writer.texts(300), [None, ""] * 50 + writer.texts(600))
    assert [spot.name for spot in found.spots] == ["no text"]
    assert f1(found, 100) == 1


def test_given_vectors_show_what_the_words_do_not(writer):
    def vectors(clusters):
        return np.eye(16)[clusters] + writer.rng.normal(0, 0.05, (len(clusters), 16))

    traffic_vectors = vectors(np.r_[[0] * 80, writer.rng.integers(1, 16, 920)])
    found = discover(
        pl.Series(writer.texts(400)),
        pl.Series(writer.texts(1000)),
        eval_vectors=pl.Series(vectors(writer.rng.integers(1, 16, 400)).tolist()),
        traffic_vectors=traffic_vectors,
    )
    assert f1(found, 80) > 0.95


@pytest.mark.parametrize(
    "bad",
    [
        None,
        [[1.0, 2.0]],
        [[1.0], [2.0]],
        [[1.0, np.nan], [1.0, 2.0]],
        pl.Series([[1.0, 2.0], [1.0]]),
        pl.Series([[1.0, 2.0], None]),
        pl.Series([None, [1.0, 2.0]]),
        pl.Series(["a", "b"]),
    ],
)
def test_bad_vectors_are_refused(bad):
    with pytest.raises(InputError, match="embedding"):
        find(["a", "b"], ["c", "d"], eval_vectors=np.eye(2), traffic_vectors=bad)
