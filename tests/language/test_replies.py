import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plumbench.adapters.resizing import is_known_model
from plumbench.contracts import Declaration
from plumbench.errors import ConfigError, PredictionError
from plumbench.tasks.language import COMPLETE_REPLY_RATE, MAX_REPLY_CHARACTERS, read_reply, reply_values, resize_of


def resize(rule):
    return resize_of(Declaration(traits={"resize": rule}))


@pytest.mark.parametrize(
    "output",
    [None, 5, b"yes", ["yes"], {}, {"text": None}, {"text": "", "tokens": 1}, {"text": "", "input_tokens": -1}],
)
def test_anything_but_a_reply_is_refused(output):
    with pytest.raises(PredictionError, match="Return text"):
        read_reply(output)


def test_the_length_is_limited():
    assert len(read_reply("x" * MAX_REPLY_CHARACTERS)["text"]) == MAX_REPLY_CHARACTERS
    with pytest.raises(PredictionError, match="the limit is 200,000"):
        read_reply("x" * (MAX_REPLY_CHARACTERS + 1))


def test_numpy_values_and_broken_unicode_become_plain():
    reply = read_reply({"text": np.str_("a\ud800"), "truncated": np.True_, "input_tokens": np.int64(3)})
    assert reply == {"text": "a?", "truncated": True, "refused": False, "input_tokens": 3, "output_tokens": None}


def test_unknown_token_counts_are_none_and_not_zero():
    pool = COMPLETE_REPLY_RATE.pool
    finished = pool.finish(pool.merge([reply_values(read_reply("yes"))["replies"]]))
    assert (finished["complete_reply_rate"], finished["replies"]["input_tokens"]) == (1, None)


@pytest.mark.parametrize(
    ("rule", "given_hw", "canvas", "content"),
    [
        (None, (30, 50), (30, 50), (30, 50)),
        ("stretch:896x448", (30, 50), (448, 896), (448, 896)),
        ("pad:336x336", (100, 300), (336, 336), (112, 336)),
        ("Fit: 100 x 100", (100, 400), (25, 100), (25, 100)),
        ("fit:100x100", (10, 40), (10, 40), (10, 40)),
        ("patches:28:3136:12845056", (512, 512), (504, 504), (504, 504)),
        ("tiles:512:2048", (480, 640), (1536, 2048), (1536, 2048)),
    ],
)
def test_sizes_by_hand(rule, given_hw, canvas, content):
    assert resize(rule)(*given_hw) == (canvas, content)


@pytest.mark.parametrize("rule", ["unknown", "stretch", "stretch:0x5", "pad:5", "crop:5x5", "fit:1.5x2", 512])
def test_a_rule_that_cannot_be_followed_is_refused(rule):
    with pytest.raises(ConfigError, match="stretch:WxH"):
        resize(rule)


@given(st.sampled_from(["pad:336x224", "fit:500x300", "tiles:64:256"]), st.integers(1, 3000), st.integers(1, 3000))
def test_a_picture_sent_at_the_seen_size_is_not_resized_again(rule, height, width):
    seen = resize(rule)(height, width)
    assert resize(rule)(*seen.content_hw) == seen
    assert all(content <= canvas for content, canvas in zip(seen.content_hw, seen.canvas_hw, strict=True))


@pytest.mark.parametrize("name", ["gemma-3n-e4b", "gpt-4o-mini", "gpt-5", "claude-3-haiku", "Qwen2.5-VL-7B", "demo3"])
def test_a_similar_name_gets_no_rule(name):
    assert not is_known_model(name)


@given(st.sampled_from(["claude-opus-4-7", "gpt-5.5", "o4-mini", "o3", "gemini-2.5-pro", "kimi-k2.6"]), st.data())
def test_a_hosted_models_size_is_one_that_it_keeps(name, data):
    seen = resize(name)(*data.draw(st.tuples(*[st.integers(100, 6000)] * 2)))
    assert resize(name)(*seen.content_hw) == seen


def test_kimis_longer_side_is_cut_to_its_patches():
    assert resize("kimi-k2.6")(1805, 1805).content_hw == (1792, 1792)
    sizes = (resize("kimi-k2.6")(height, 6000).content_hw for height in range(500, 3000))
    assert max(height * width for height, width in sizes) <= 16384 * 14**2
