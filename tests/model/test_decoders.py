import json

import pytest

from ortdoctor.model.describe import describe
from ortdoctor.model.file import open_model
from ortdoctor.model.pipelines import find_routes
from ortdoctor.model.repeated_weights import repeated_bytes
from ortdoctor.options import WorkloadOptions
from ortdoctor.workload.workload import Workload
from tests.support import decoders
from tests.support.models import noise, parse, save


def scenario(path, **dims):
    return Workload(describe(open_model(path)), WorkloadOptions(dims=dims)).scenarios[0]


def test_a_cache_is_found_by_its_wiring_whatever_its_names(tmp_path):
    path = save(decoders.plain("k_in{}", "out{}", length="L"), tmp_path)
    decoder = describe(open_model(path)).facts.decoder
    assert [(c.input, c.output, c.axis) for c in decoder.caches] == [
        ("k_in0", "out0", 2),
        ("k_in1", "out1", 2),
    ]
    assert (decoder.mask, decoder.positions) == ("attention_mask", ["position_ids"])
    assert scenario(path).shapes["k_in0"] == [1, 1, 127, 16]


def test_a_cache_whose_length_has_the_name_of_the_tokens_gets_its_own(tmp_path):
    shapes = scenario(save(decoders.plain(length="tokens"), tmp_path)).shapes
    assert [shapes[name][1] for name in ("input_ids", "attention_mask")] == [1, 128]
    assert shapes["past_key_values.0.key"][2] == 127


def test_a_stream_that_takes_no_tokens_is_no_decoder(tmp_path):
    graph = """g (float[1,2,n,4] old, float[1,2,1,4] x) => (float[1,2,m,4] all) {
        new = Relu(x)  all = Concat<axis=2>(old, new) }"""
    assert describe(open_model(save(parse(graph), tmp_path))).facts.decoder is None


@pytest.mark.parametrize("packed", [False, True])
def test_the_graph_gives_the_head_size(tmp_path, packed):
    (tmp_path / "config.json").write_text('{"head_dim": 99}')
    path = save(decoders.grouped(packed, head_size=40), tmp_path)
    assert scenario(path).dimensions["kv_cache_dim"] == 40


@pytest.mark.parametrize(
    ("name", "config", "encoding"),
    [
        ("genai_config.json", {"model": {"decoder": {"head_size": 40}}}, "utf-8"),
        ("config.json", {"hidden_size": 80, "num_attention_heads": 2}, "utf-8-sig"),
        ("../config.json", {"text_config": {"head_dim": 40}, "n_head": "2"}, "utf-16"),
    ],
)
def test_a_file_beside_the_model_gives_what_the_graph_does_not(tmp_path, name, config, encoding):
    (folder := tmp_path / "onnx").mkdir()
    (folder / name).write_text(json.dumps(config), encoding)
    path = save(decoders.grouped(head_size=40, hidden=True), folder)
    assert scenario(path).dimensions["kv_cache_dim"] == 40


@pytest.mark.parametrize("text", ["", "{", "[1]"])
def test_a_broken_file_beside_the_model_is_named_and_left_out(tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    assert "`config.json`" in scenario(save(decoders.plain(), tmp_path)).notes[-1]


@pytest.mark.parametrize(
    ("text", "ends"), [('{"eos_token_id": [2, 36]}', [2, 36]), ("{}", [2]), ("{", [2])]
)
def test_a_chat_models_end_tokens_come_from_its_generation_config(tmp_path, text, ends):
    (tmp_path / "config.json").write_text('{"eos_token_id": 2}')
    (tmp_path / "generation_config.json").write_text(text)
    assert describe(open_model(save(decoders.plain(), tmp_path))).facts.decoder.end_tokens == ends


def test_one_length_moves_those_that_depend_on_it(tmp_path):
    shapes = scenario(save(decoders.plain(), tmp_path), past=20, tokens=3).shapes
    assert shapes["attention_mask"] == [1, 23]
    merged = decoders.pipeline(tmp_path)["decoder_model_merged"]
    prompt = scenario(merged, frames=7, past_length=0)
    assert prompt.shapes["past_key_values.1.encoder.key"][2] == 7
    assert (
        prompt.constants["use_cache_branch"],
        scenario(merged).constants["use_cache_branch"],
    ) == (0, 1)


def test_the_encoders_length_comes_from_the_file_beside_the_model(tmp_path):
    (tmp_path / "config.json").write_text('{"max_source_positions": 1500}')
    for name, path in decoders.pipeline(tmp_path).items():
        assert (1500 in scenario(path).dimensions.values()) == name.startswith("decoder")


def test_each_precision_of_a_folder_is_a_pipeline_of_its_own(tmp_path):
    paths = [
        *decoders.pipeline(tmp_path).values(),
        *decoders.pipeline(tmp_path, split=False, suffix="_q4").values(),
        save(decoders.plain(), tmp_path),
    ]
    routes = find_routes({path: describe(open_model(path)).facts for path in paths})
    assert sorted([path.stem for path in route.files] for route in routes) == [
        ["encoder_model", "decoder_model", "decoder_with_past_model"],
        ["encoder_model", "decoder_model_merged"],
        ["encoder_model_q4", "decoder_model_merged_q4"],
    ]


def test_a_weight_is_repeated_only_if_all_of_it_is(tmp_path):
    weight = noise(40, 20)
    other = weight.copy()
    other[-1, -1] += 1

    def holding(name, **weights):
        return open_model(
            save(parse("g (float x) => (float y) {y = Neg(x)}", **weights), tmp_path, name)
        )

    first = holding("a.onnx", w=weight)
    assert repeated_bytes([first, holding("b.onnx", w=other)]) == 0
    assert repeated_bytes([first, holding("c.onnx", u=weight, v=weight.T.copy())]) == 2 * 3200
