"""`tokmend gguf`: what the converter is given, and what the real one makes of it."""

import gguf
import numpy as np
import pytest
import sentencepiece

from tests.support.daemon import program
from tests.support.gguf_files import write_gguf
from tests.support.repairs import made_up_text, repair_tokenizer, small_tokenizer
from tests.support.repos import model_files, write_files
from tests.support.shared import real_tokenizer
from tests.support.tiny_models import tiny_model
from tokmend.errors import InputError, TokmendError
from tokmend.llama_cpp.align import align
from tokmend.llama_cpp.convert import convert
from tokmend.llama_cpp.header import read_header
from tokmend.llama_cpp.quantize import compare, quantize
from tokmend.llama_cpp.server import complete, serving
from tokmend.llama_cpp.staging import restoring, sentencepiece_model, stage
from tokmend.source.resolve import resolve
from tokmend.tokenizer.format.file import read_tokenizer

NEPALI = made_up_text("ne", 3).replace("\n", " ")


@pytest.fixture(scope="module")
def phi4(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phi4")
    source = small_tokenizer(folder / "source", "llama")
    out, _ = repair_tokenizer(source, folder, text=made_up_text("ne", 200), regex="keep")
    config = {"model_type": "phi3", "architectures": ["Phi3ForCausalLM"]}
    files = model_files(config | {"tie_word_embeddings": False})
    return write_files(out, {name: files[name] for name in ("config.json", "model.safetensors")})


def test_sentencepiece_cuts_as_the_repaired_tokenizer_does(tmp_path):
    source = small_tokenizer(tmp_path / "source", "sentencepiece")
    out, _ = repair_tokenizer(source, tmp_path, text=made_up_text("ne", 200))
    tokenizer = read_tokenizer(out / "tokenizer.json")
    reader = sentencepiece.SentencePieceProcessor(model_proto=sentencepiece_model(tokenizer))
    text = f"{NEPALI}in the 北"
    assert [reader.encode(text)] == tokenizer.encode([text])


def test_the_converter_sees_the_old_ids_and_the_file_gets_the_new_ones(phi4, tmp_path):
    tokenizer, staged = read_tokenizer(phi4 / "tokenizer.json"), tmp_path / "staged"
    hidden = stage(resolve(str(phi4), need_weights=True), tokenizer, staged)
    old = read_tokenizer(phi4.parent / "source" / "tokenizer.json").encode([NEPALI])
    assert read_tokenizer(staged / "tokenizer.json").encode([NEPALI]) == old
    assert '"GPT2Tokenizer"' in (staged / "tokenizer_config.json").read_text()
    header = read_header(write_gguf(tmp_path / "staged.gguf", staged))
    header.write_copy(tmp_path / "restored.gguf", restoring(header, tokenizer, hidden))
    direct = write_gguf(tmp_path / "direct.gguf", phi4)
    assert (tmp_path / "restored.gguf").read_bytes() == direct.read_bytes()


def test_a_file_without_the_models_own_head_is_refused(phi4, tmp_path):
    tensors = {"token_embd.weight": np.zeros((4, 8), np.float32)}
    with pytest.raises(TokmendError, match="head of its own"):
        align(write_gguf(tmp_path / "a.gguf", phi4, tensors=tensors), str(phi4))


def test_a_failed_conversion_quotes_the_converter_and_leaves_nothing(phi4, tmp_path):
    program("llama-server")
    with pytest.raises(InputError, match="give a checkout"):
        convert(tmp_path / "a.gguf", str(phi4), tmp_path)
    script = tmp_path / "convert_hf_to_gguf.py"
    script.write_text("raise SystemExit('Model X is not supported')")
    with pytest.raises(InputError, match="exists"):
        convert(script, str(phi4), tmp_path)
    with pytest.raises(TokmendError, match="Model X is not supported"):
        convert(tmp_path / "a.gguf", str(phi4), tmp_path)
    assert list(tmp_path.iterdir()) == [script]


def test_dense_modules_are_refused_and_not_dropped(tmp_path):
    repo = tiny_model(tmp_path / "repo", "qwen3")
    (repo / "2_Dense").mkdir()
    (repo / "2_Dense/config.json").write_text("{}")
    with pytest.raises(InputError, match="Dense modules"):
        convert(tmp_path / "a.gguf", str(repo))


@pytest.mark.parametrize(
    ("model_type", "tokenizer", "language"),
    [("phi3", "llama2", "ne"), ("phi3", "llama3_1", "bg")],
)
def test_llama_cpp_writes_what_transformers_does(tmp_path, model_type, tokenizer, language):
    import transformers

    program("llama-server")
    text = made_up_text(language, 200)
    options = {"text": text, "language": language, "regex": "keep"}
    files, _ = repair_tokenizer(real_tokenizer(tokenizer), tmp_path, None, **options)
    repo = tiny_model(tmp_path / "repo", model_type, files, tied=False)
    convert(tmp_path / "a.gguf", str(repo))
    model = transformers.AutoModelForCausalLM.from_pretrained(repo)
    repaired, prompt = transformers.AutoTokenizer.from_pretrained(repo), text.partition("\n")[0]
    ids = repaired(prompt, return_tensors="pt").input_ids
    expected = repaired.decode(model.generate(ids, max_new_tokens=4)[0, ids.shape[1] :])
    with serving(tmp_path / "a.gguf", "--threads", "1") as server:
        assert complete(server, prompt, 4).strip() == expected.strip()


def test_a_quantised_model_is_compared_with_its_original_in_the_server(tmp_path):
    program("llama-server")
    for seed, kind in enumerate((None, "Q8_0")):
        files = real_tokenizer("llama2")
        repo = tiny_model(tmp_path / f"{seed}", "llama", files, tied=False, seed=seed)
        template = "{% for m in messages %}{{ m.role }}: {{ m.content }} {% endfor %}assistant:"
        (repo / "chat_template.jinja").write_text(template)
        convert(tmp_path / f"{seed}.gguf", str(repo), kind=kind)
    whole, other = tmp_path / "0.gguf", tmp_path / "1.gguf"
    assert read_header(other).values["general.file_type"] == gguf.LlamaFileType.MOSTLY_Q8_0
    _, reading = compare(whole, whole, other, ["Guten Morgen."])
    assert reading.original == 100 and reading.repaired < 50
    with pytest.raises(TokmendError, match=r"llama-quantize failed .*try another type"):
        quantize(other, "Q4_0", tmp_path / "twice.gguf")
