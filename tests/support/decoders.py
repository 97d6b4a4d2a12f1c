"""Small decoders in the forms that exporters write. Each token depends on all earlier ones."""

import numpy as np
import onnxruntime as ort

from tests.support.models import noise, parse, save

WIDTH, WORDS, POSITIONS, LAYERS, FRAMES = 16, 50, 200, 2, 12
_IDS = "int64[batch,tokens] input_ids"
_STATES = f"float[batch,frames,{WIDTH}] encoder_hidden_states"


def _weights(width=WIDTH, words=WORDS):
    table = noise(words, width)
    mixes = {f"mix{n}": noise(width, width, seed=n + 3) for n in range(LAYERS)}
    places = noise(POSITIONS, width, seed=1)
    small = {"one": [1], "axes": [1, 2], "zero": np.int64(0), "unit": np.int64(1)}
    return {"table": table, "head": table.T.copy(), "places": places, **mixes, **small}


def _cache(name, length, width=WIDTH):
    return f'float[batch,1,"{length}",{width}] "{name}"'


def _attend(keys, result, bias=""):
    return f"""{result}_t = Transpose<perm=[0,1,3,2]>("{keys}")  {result}_s = MatMul(x, {result}_t)
        {result}_b = {f"Add({result}_s, {bias})" if bias else f"Identity({result}_s)"}
        {result}_p = Softmax({result}_b)  {result} = MatMul({result}_p, "{keys}")"""


def _logits(parts, name="logits"):
    return f"""h = Sum({", ".join(parts)})  s = Sin(h)  flat = Squeeze(s, one)
        {name} = MatMul(flat, head)"""


def plain(
    past="past_key_values.{}.key", present="present.{}.key", length="past", width=WIDTH, words=WORDS
):
    """As optimum writes a language model."""
    layers = " ".join(
        f"""k{n} = MatMul(x, mix{n})
        "{present.format(n)}" = Concat<axis=2>("{past.format(n)}", k{n})
        {_attend(present.format(n), f"a{n}", "bias")}"""
        for n in range(LAYERS)
    )
    taken = ", ".join(_cache(past.format(n), length, width) for n in range(LAYERS))
    given = ", ".join(_cache(present.format(n), "total", width) for n in range(LAYERS))
    return parse(
        f"""g ({_IDS}, int64[batch,total] attention_mask, int64[batch,tokens] position_ids, {taken})
        => (float[batch,tokens,{words}] logits, {given}) {{
        e = Gather(table, input_ids)  p = Gather(places, position_ids)  ep = Add(e, p)
        x = Unsqueeze(ep, one)  seen = Cast<to=1>(attention_mask)  log = Log(seen)
        bias = Unsqueeze(log, axes)  {layers}  {_logits(f"a{n}" for n in range(LAYERS))} }}""",
        **_weights(width, words),
    )


def placed_by(name=""):
    """Its positions come from this input, or count on from it if it is an offset.

    With no name, they start at zero on each call, as in an export that was traced without a cache.
    """
    is_list = name and "offset" not in name
    taken = f"int64[{'batch,tokens' if is_list else 1}] {name}," if name else ""
    places = f"Identity({name})" if is_list else f"Add(counted, {name or 'zero'})"
    return parse(
        f"""g ({taken} {_IDS}, {_cache("past", "cached")})
        => (float[batch,tokens,{WORDS}] logits, {_cache("present", "total")}) {{
        size = Shape(input_ids)  count = Gather(size, unit)  counted = Range(zero, count, unit)
        at = {places}  e = Gather(table, input_ids)  p = Gather(places, at)  ep = Add(e, p)
        x = Unsqueeze(ep, one)  k = MatMul(x, mix0)  present = Concat<axis=2>(past, k)
        {_attend("present", "a")}  {_logits(["a"])} }}""",
        **_weights(),
    )


def grouped(packed=False, head_size=WIDTH, hidden=False):
    """As onnxruntime-genai writes one, with a free head size, which `hidden` keeps unknown."""
    cache = "float[batch,1,{},kv_cache_dim]".format
    return parse(
        f"""g ({_IDS}, int64[batch,total_length] attention_mask, {cache("past_length")} past_key,
        {cache("past_length")} past_value) => (float[batch,tokens,{WORDS}] logits,
        {cache("total_length")} present_key, {cache("total_length")} present_value) {{
        e = Gather(table, input_ids)  x = {"com.microsoft.Gelu" if hidden else "Identity"}(e)
        k = MatMul(e, narrow)  qkv = Concat<axis=2>(x, k, k)
        count = ReduceSum<keepdims=0>(attention_mask, one)  last = Sub(count, one)
        lengths = Cast<to=6>(last)  shape = Shape(attention_mask)  t = Gather(shape, unit)
        total = Cast<to=6>(t)
        a, present_key, present_value =
            com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
            {'qkv, "", ""' if packed else "x, k, k"}, past_key, past_value, lengths, total)
        big = Mul(a, nine)  s = Sin(big)  logits = MatMul(s, head) }}""",
        imports={"com.microsoft": 1},
        narrow=noise(2 * head_size, head_size, scale=0.1),
        nine=np.float32(9),
        **_weights(2 * head_size),
    )


def _after_encoder(has_cache, end=""):
    """The nodes of a decoder that follows an encoder, and its outputs. `end` ends their names."""
    past = 'shape = Shape<start=2, end=3>("past_key_values.0.decoder.key")  start = Squeeze(shape)'
    nodes = f"""{past if has_cache else "start = Identity(zero)"}
        size = Shape(input_ids)  count = Gather(size, unit)  stop = Add(start, count)
        at = Range(start, stop, unit)  p = Gather(places, at)  e = Gather(table, input_ids)
        ep = Add(e, p)  x = Unsqueeze(ep, one)"""
    outputs = [f"float[batch,tokens,{WORDS}] logits{end}"]
    for n in range(LAYERS):
        own, cross = (f"present.{n}.{side}.key{end}" for side in ("decoder", "encoder"))
        nodes += f" k{n} = MatMul(x, mix{n}) "
        if has_cache:
            nodes += f'"{own}" = Concat<axis=2>("past_key_values.{n}.decoder.key", k{n})'
            nodes += f' "{cross}" = Constant<value = float[0,1,1,{WIDTH}] {{}}>()' if end else ""
        else:
            nodes += f"""m{n} = MatMul(encoder_hidden_states, mix{n})
                "{cross}" = Unsqueeze(m{n}, one)  "{own}" = Identity(k{n})"""
        keys = f"past_key_values.{n}.encoder.key" if has_cache else cross
        nodes += f" {_attend(own, f'a{n}')} {_attend(keys, f'c{n}')}"
        outputs += [_cache(own, "total"), *([_cache(cross, "any")] if end or not has_cache else [])]
    parts = [f"{kind}{n}" for kind in "ac" for n in range(LAYERS)]
    return f"{nodes} {_logits(parts, f'logits{end}')}", ", ".join(outputs)


def pipeline(folder, *, merged=True, split=True, suffix=""):
    """As optimum writes a speech or translation model."""
    taken = ", ".join(
        _cache(f"past_key_values.{n}.{side}.key", length)
        for n in range(LAYERS)
        for side, length in (("decoder", "past_length"), ("encoder", "encoder_length_out"))
    )
    encoder = f"""g (float[batch,{FRAMES},8] features) => (float[batch,{FRAMES},{WIDTH}] hidden) {{
        m = MatMul(features, w)  placed = Add(m, places)  hidden = Tanh(placed) }}"""
    files = {"encoder_model": parse(encoder, w=noise(8, WIDTH), places=noise(FRAMES, WIDTH))}
    first, later = "g ({}) => ({}) {{ {} }}", {}
    if split:
        for name, inputs, has_cache in (("", _STATES, False), ("_with_past", taken, True)):
            nodes, outputs = _after_encoder(has_cache)
            later[f"decoder{name}_model"] = first.format(f"{_IDS}, {inputs}", outputs, nodes)
    if merged:
        branches = [
            "{0}_branch = {0}_g () => ({2}) {{ {1} }}".format(name, *_after_encoder(on, f"_{name}"))
            for name, on in (("then", True), ("else", False))
        ]
        outputs = _after_encoder(False)[1]
        names = ", ".join(one.rpartition(" ")[2] for one in outputs.split(", "))
        node = f"{names} = If<{', '.join(branches)}>(use_cache_branch)"
        inputs = f"{_IDS}, {_STATES}, {taken}, bool[1] use_cache_branch"
        later["decoder_model_merged"] = first.format(inputs, outputs, node)
    files |= {name: parse(text, **_weights()) for name, text in later.items()}
    return {name: save(model, folder, f"{name}{suffix}.onnx") for name, model in files.items()}


def greedy(path, prompt, count, **others):
    """The tokens of a loop that keeps no cache, and runs the whole text each time."""
    session, tokens = ort.InferenceSession(path), list(prompt)
    for _ in range(count):
        known = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(len(tokens))[None],
            **others,
        }
        feeds = {
            info.name: known[info.name]
            if info.name in known
            else np.zeros((1, 1, 0, WIDTH), np.float32)
            for info in session.get_inputs()
        }
        tokens.append(int(session.run(["logits"], feeds)[0][0, -1].argmax()))
    return tokens[len(prompt) :]
