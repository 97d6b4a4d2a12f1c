import numpy as np
import pytest

from ortdoctor import OrtDoctorError
from ortdoctor.options import WorkloadOptions
from ortdoctor.workload.modes import recurrent_state
from ortdoctor.workload.workload import Workload
from tests.support.judging import described
from tests.support.models import noise, parse


@pytest.fixture
def workload(tmp_path):
    def make(inputs, body="", outputs="float[1] y", options=None, **weights):
        model = parse(f"g ({inputs}) => ({outputs}) {{{body}}}", **weights)
        return Workload(described(model, tmp_path), options or WorkloadOptions())

    return make


@pytest.mark.parametrize(
    ("declared", "body", "expected"),
    [
        ("float[N,3,H,W]", "", [1, 3, 224, 224]),
        ("uint8[?,?,?,3]", "", [1, 224, 224, 3]),
        ("float[N,3,32,W]", "", [1, 3, 32, 320]),
        ("float[N,C,H,W]", "y = Conv(x, w)", [1, 3, 224, 224]),
        ("float[N,3,H,W]", "y = Conv<strides = [2, 1]>(x, w)", [1, 3, 48, 320]),
        (
            "float[N,3,H,W]",
            "a = Conv<strides = [2, 2]>(x, w) b = Conv<strides = [2, 2]>(a, w)"
            "c = Conv<strides = [2, 2]>(b, w) y = ConvTranspose(c, w)",
            [1, 3, 640, 640],
        ),
        ("float[1,3,a,b]", "", [1, 3, 224, 224]),
        ("float[B,N,3]", "", [1, 128, 3]),
        ("float[T,N,3]", "", [128, 1, 3]),
        ("float[num_nodes,3]", "", [128, 3]),
        ("int64[tokens_dynamic_axes_1,tokens_dynamic_axes_2]", "", [1, 128]),
        ("float[N,3,X,Y,Z]", "", [1, 3, 16, 64, 64]),
        ("float16[N,F]", "c = Cast<to = 1>(x) y = MatMul(c, m)", [1, 20]),
        ("float[N,F]", "y = MatMul(x, m)", [1, 20]),
        ("float[]", "y = MatMul(x, m)", [1, 20]),
    ],
)
def test_sizes_follow_the_rank_and_the_graph(workload, declared, body, expected):
    made = workload(f"{declared} x", body, w=noise(3, 3, 1, 1), m=noise(20, 4))
    assert list(made.feeds()["x"].shape) == expected


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("float[N,3,H,W] image, int64[N,?,?] pixel_mask", [[1, 3, 224, 224], [1, 224, 224]]),
        ("float[N,3,H,W] image, float[N,1,?,?] mask", [[1, 3, 224, 224], [1, 1, 224, 224]]),
        ("float[N,T,8] x, float[N,1,?,?] attn_mask", [[1, 128, 8], [1, 1, 128, 128]]),
        ("float[N,C,H,W] sample, int64[steps] timestep", [[1, 4, 64, 64], [1]]),
        ("float[?,80,?] audio_signal, int64[length_axis] length", [[1, 80, 128], [1]]),
        ("float[1,?,8] encoder_hidden_states, float[1,?,8] h0", [[1, 128, 8], [1, 1, 8]]),
    ],
)
def test_sizes_follow_what_an_input_is_for(workload, inputs, expected):
    made = workload(inputs, "y = Conv(sample, w)" * ("sample" in inputs), w=noise(4, 4, 1, 1))
    assert list(made.scenarios[0].shapes.values()) == expected


def test_text_inputs_agree_with_each_other_and_with_the_table(workload):
    made = workload(
        "int64[B,T] ids, int64[B,T] attention_mask, int64[B,T] token_type_ids,"
        "int64[B] input_lengths, float[1] speed",
        "y = Gather(table, ids)",
        table=noise(7, 2),
    )
    feeds = made.feeds()
    assert feeds["ids"].shape == (1, 128)
    assert set(feeds["ids"].ravel()) == set(range(1, 7))
    assert feeds["attention_mask"].all()
    assert not feeds["token_type_ids"].any()
    assert (feeds["input_lengths"].tolist(), feeds["speed"].tolist()) == ([128], [1])
    right, left = (made.feeds(seed=seed)["attention_mask"][0] for seed in (1, 2))
    assert (right[0], right[-1], left[0], left[-1]) == (1, 0, 0, 1)


def test_a_padding_mask_hides_nothing_until_it_is_varied(workload):
    made = workload("bool[B,T] src_key_padding_mask")
    [timed], [varied] = (made.feeds(seed=seed)["src_key_padding_mask"] for seed in (0, 1))
    assert (timed.any(), varied[0], varied[-1]) == (False, False, True)


def test_a_wave_is_known_behind_its_padding(workload):
    made = workload("float[B,T] x", "p = Pad(x, n) y = STFT(p, n)", n=np.int64([0, 2, 0, 2]))
    assert made.feeds()["x"].shape == (1, 16_000)


def test_streamed_audio_gets_a_chunk_a_rate_and_its_state(workload):
    made = workload(
        "float[?,?] input, float[2,?,128] state, int64 sr",
        outputs="float[?,1] output, float[2,?,128] stateN",
    )
    feeds = made.feeds()
    assert (feeds["input"].shape, feeds["state"].shape) == ((1, 512), (2, 1, 128))
    assert feeds["sr"] == 16000
    assert recurrent_state(made) == {"stateN": "state"}


@pytest.mark.parametrize("mask_length", ["total", "sequence", '"past_length + 1"'])
def test_a_decoder_gets_one_token_and_a_mask_over_its_cache(workload, mask_length):
    made = workload(
        f"int64[B,sequence] input_ids, int64[B,{mask_length}] attention_mask,"
        "int64[B,sequence] position_ids, float[B,2,past_length,8] past_key"
    )
    feeds = made.feeds()
    assert feeds["past_key"].shape == (1, 2, 127, 8)
    assert feeds["attention_mask"].shape == (1, 128)
    assert feeds["position_ids"].tolist() == [[127]]


def test_a_given_shape_carries_over_to_inputs_that_share_its_dimensions(workload):
    options = WorkloadOptions(shapes=[{"a": (2, 9)}, {"a": (2, 5)}], dims={"U": 3})
    made = workload("float[B,T] a, float[B,T,U] b", options=options)
    assert [scenario.shapes["b"] for scenario in made.scenarios] == [[2, 9, 3], [2, 5, 3]]


def test_given_arrays_are_used_and_the_rest_made_to_fit(workload, tmp_path):
    np.savez(tmp_path / "in.npz", a=np.full((1, 4), 0.5))
    options = WorkloadOptions(input_files=[tmp_path / "in.npz"])
    feeds = workload("float[B,T] a, int64[B,T] mask", options=options).feeds()
    np.testing.assert_array_equal(feeds["a"], np.full((1, 4), 0.5, np.float32), strict=True)
    assert feeds["mask"].shape == (1, 4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (WorkloadOptions(shapes=[{"z": (1, 4)}]), r'no input "z". .* "x" \[B,4\]'),
        (WorkloadOptions(shapes=[{"x": (1, 5)}]), "cannot have the shape 1x5"),
        (WorkloadOptions(shapes=[{"x": (4,)}]), "cannot have the shape 4"),
        (WorkloadOptions(dims={"batch": 1}), 'no dimension "batch". It has "B"'),
    ],
)
def test_options_that_do_not_fit_name_what_would(workload, options, cause):
    with pytest.raises(OrtDoctorError, match=cause):
        workload("float[B,4] x", options=options)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: file.write(b"junk"), "not an .npz"),
        (lambda file: np.savez(file, x=np.array([{}] * 4)), "not an .npz"),
        (lambda file: np.savez(file, x=np.ones(4)), "holds float64, and the model takes int64"),
    ],
)
def test_a_bad_inputs_file_is_refused(workload, tmp_path, write, cause):
    with (tmp_path / "in.npz").open("wb") as file:
        write(file)
    with pytest.raises(OrtDoctorError, match=cause):
        workload("int64[4] x", options=WorkloadOptions(input_files=[tmp_path / "in.npz"]))
