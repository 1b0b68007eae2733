"""Pin the source, read the text, learn the merges once, and say what is wrong."""

from tokmend import filenames
from tokmend.billing.log import billed_shares
from tokmend.collector import collector_paused
from tokmend.publish.access import check_card
from tokmend.publish.card import card_header
from tokmend.publish.push import check_push
from tokmend.report import wording
from tokmend.source.fetch import fetch_json, fetch_small_files
from tokmend.source.metadata import read_metadata
from tokmend.source.resolve import resolve
from tokmend.source.support import check_new_ids
from tokmend.stage import Workspace
from tokmend.stages.texts import write_texts
from tokmend.tokenizer.diagnose import diagnosis
from tokmend.tokenizer.diagnose.forecast import billed
from tokmend.tokenizer.diagnose.inputs import gather_inputs
from tokmend.tokenizer.format import loader
from tokmend.tokenizer.format.file import write_tokenizer
from tokmend.tokenizer.format.folder import FRAMING_PROBE
from tokmend.tokenizer.format.original import is_plain_bytes, require_loaded
from tokmend.tokenizer.format.pattern import llama_cpp_type
from tokmend.tokenizer.repair.learn import learn
from tokmend.tokenizer.repair.recipe import Recipe
from tokmend.tokenizer.repair.sizes import size_curve
from tokmend.tokenizer.repair.terms import check_terms


@collector_paused()
def diagnose(workspace: Workspace) -> None:
    request, out, progress = workspace.request, workspace.out, workspace.progress
    repairs = request.kind == "repair"
    progress("finding the model", 0)
    source = resolve(request.model, need_weights=repairs and not request.tokenizer_only)
    loading = None
    if repairs:
        check_new_ids(source, fetch_json(source, "config.json"))
        if request.push:
            check_push(request.push, source, workspace.job_id)
        loading = loader.load(fetch_small_files(source), [FRAMING_PROBE], is_source=True)

    progress("reading the text", 0.1)
    inputs = gather_inputs(request, source, workspace.locate, progress)
    check_terms(inputs.included, inputs.target, inputs.excluded, allow_ascii=request.allow_ascii)
    learned = curve = None
    if inputs.text and not is_plain_bytes(inputs.original):
        progress("learning merges", 0.4)
        learned = learn(
            inputs.original, inputs.target, inputs.words, request, inputs.excluded, inputs.text
        )
        curve = size_curve(inputs.original, learned, inputs.eval_text, request)
    progress("measuring", 0.7)
    found = diagnosis.diagnose(inputs, curve)
    if found.text and found.text.chats:
        shares = billed_shares(source, request.corpus, workspace.locate, inputs.target, progress)
        found = billed(found, shares, request) if shares else found
    found.write(out / filenames.DIAGNOSIS)
    for notice in wording.text_notices(found) if repairs else ():
        progress(notice, 0.8)
    is_new = learned and learned.plan.pre_tokenizer != inputs.original.data.get("pre_tokenizer")
    if repairs and is_new and request.regex == "scoped":
        has_portable = llama_cpp_type(inputs.original) is not None
        progress(wording.pattern_notice(found, has_portable=has_portable), 0.8)
    if repairs and request.push:
        inherited = read_metadata(fetch_small_files(source))
        check_card(card_header(found, request, inherited), source.model)

    if learned and loading:
        write_tokenizer(inputs.original, out / filenames.ORIGINAL)
        Recipe.of(inputs, learned.plan).write(out / filenames.RECIPE, indent=None)
        if not request.tokenizer_only:
            write_texts(inputs, workspace)
        require_loaded(loading.result(), source).write(out / filenames.LOADED)
