"""These two stages of applying a repair need no weights: the first and the last."""

from tokmend import filenames
from tokmend.collector import collector_paused
from tokmend.errors import InputError
from tokmend.publish.push import check_push
from tokmend.report import Report
from tokmend.report.source import Source
from tokmend.report.tokenizer import NewTokens
from tokmend.source.adapter import ADAPTER_CONFIG, find_adapter
from tokmend.source.fetch import fetch_file, fetch_json, fetch_small_files
from tokmend.source.files import MODULES, has_tokenizer
from tokmend.source.repaired import read_report, resolve_original
from tokmend.source.resolve import resolve
from tokmend.stage import Workspace
from tokmend.stages import publish as publishing
from tokmend.stages.apply.donor import Donor
from tokmend.stages.texts import write_texts
from tokmend.tokenizer.diagnose import diagnosis
from tokmend.tokenizer.diagnose.inputs import TokenizerInputs, gather_inputs
from tokmend.tokenizer.format import loader
from tokmend.tokenizer.format.file import write_tokenizer
from tokmend.tokenizer.format.folder import FRAMING_PROBE
from tokmend.tokenizer.format.original import read_original, require_loaded, specials_in_use
from tokmend.tokenizer.repair.characters import ESSENTIAL
from tokmend.tokenizer.repair.learn import learn
from tokmend.tokenizer.repair.plan import Addition, Plan
from tokmend.tokenizer.repair.recipe import Recipe
from tokmend.tokenizer.repair.recover import has_same_vocabulary, recover_plan
from tokmend.tokenizer.repair.sizes import chosen_size

_INHERITED = {"script", "language", "allow_ascii", "regex", "strategy", "mode", "lora_rank"}
_UNUSED = {"new_tokens": None, "include_tokens": None, "rename_specials": False, "control": False}


@collector_paused()
def diagnose(workspace: Workspace) -> None:
    out, progress = workspace.out, workspace.progress
    progress("finding the models", 0)
    donor, report = _find_donor(workspace)
    workspace = donor.settled(workspace)
    request, source = workspace.request, _with_tokenizer(donor, workspace.request.model)
    if request.push:
        check_push(request.push, source, workspace.job_id)
    loading = loader.load(fetch_small_files(source), [FRAMING_PROBE], is_source=True)
    _require_vocabulary(source, donor)

    progress("reading the text", 0.1)
    inputs = gather_inputs(request, source, workspace.locate, progress)
    progress("measuring", 0.7)
    diagnosis.diagnose(inputs, None).write(out / filenames.DIAGNOSIS)
    write_tokenizer(inputs.original, out / filenames.ORIGINAL)
    _recipe(inputs, donor, report).write(out / filenames.RECIPE, indent=None)
    write_texts(inputs, workspace)
    require_loaded(loading.result(), source).write(out / filenames.LOADED)
    donor.write(out / filenames.DONOR)


def publish(workspace: Workspace) -> None:
    publishing.publish(Donor.of(workspace).settled(workspace))


def _find_donor(workspace: Workspace) -> tuple[Donor, Report]:
    request = workspace.request
    name = request.apply or request.resume
    assert name is not None
    located = workspace.locate(name)
    repair = resolve(located, need_weights=False)
    report = read_report(repair)
    if report is None or report.initialization is None or ADAPTER_CONFIG in repair.files:
        message = f"{name} is not a repair with weights; give one that tokmend repair made"
        raise InputError("not-a-repair", message)
    if MODULES in repair.files:
        message = f"{name} is an embedding model, whose new rows can only be trained afresh"
        raise InputError("model-unsupported", f"{message}; repair {request.model} by itself")
    original, adapter = (
        resolve_original(repair, report, request.model if request.resume else request.base),
        find_adapter(request.model),
    )
    if adapter:
        _check_adapter(adapter, original, workspace)
    donor = Donor(
        repair=repair,
        repair_name=repair.model if located == name else report.request.push or name,
        original=original,
        adapter=adapter,
        options=report.request.model_dump(include=_INHERITED) | _UNUSED,
    )
    return donor, report


def _check_adapter(adapter: Source, original: Source, workspace: Workspace) -> None:
    request = workspace.request
    if request.trains:
        message = "an adapter shares the repair's weights, so it cannot be topped up; leave the "
        raise InputError("invalid-request", f"{message}budget out, or merge the adapter first")
    named = str(fetch_json(adapter, ADAPTER_CONFIG).get("base_model_name_or_path") or "")
    if not request.base and named.casefold() != original.model.casefold():
        raise InputError(
            "not-a-sibling",
            f"the adapter is for {named[:200]!r} and the repair for {original.model}; apply the "
            "repair to that model first, or give --base if they are the same",
        )


def _with_tokenizer(donor: Donor, model: str) -> Source:
    """An adapter that was saved without a tokenizer has its base model's."""
    if donor.adapter is None:
        return resolve(model, need_weights=True)
    owner = donor.adapter if has_tokenizer(donor.adapter.files) else donor.original
    return owner.model_copy(update={"model_type": donor.original.model_type, "shape": None})


def _require_vocabulary(source: Source, donor: Donor) -> None:
    own, base = read_original(source), read_original(donor.original)
    if not has_same_vocabulary(own, base):
        message = f"{source.model} has another vocabulary than {donor.original.model}"
        raise InputError("not-a-sibling", f"{message}; repair it on its own")
    if donor.adapter and own.size != base.size:
        message = "the adapter has added tokens, whose ids the repair has given away; merge it"
        raise InputError("not-a-sibling", f"{message} into its base, and apply the repair to that")


def _recipe(inputs: TokenizerInputs, donor: Donor, report: Report) -> Recipe:
    base, repaired = read_original(donor.original), read_original(donor.repair)
    if (
        base.size != report.rebuild.vocabulary_before
        or filenames.NEW_TOKENS not in donor.repair.files
    ):
        message = f"{donor.repair_name} is not a whole repair of {donor.original.model}"
        raise InputError("wrong-base", f"{message}; give its own original with --base")
    renamed = report.rebuild.renamed_specials
    listed = NewTokens.read(fetch_file(donor.repair, filenames.NEW_TOKENS))
    plan = recover_plan(base, repaired, renamed, listed)
    if report.rebuild.pattern_after == report.rebuild.pattern_before:
        plan = plan.model_copy(update={"pre_tokenizer": inputs.original.data.get("pre_tokenizer")})
    unused = inputs.original.added_names - specials_in_use(inputs.original, inputs.source)
    renamed = tuple(each for each in renamed if each.old_token in unused)
    recipe = Recipe.of(inputs, plan).model_copy(update={"plan": plan, "renamed": renamed})
    if not inputs.request.resume:
        return recipe
    # The repair's own tokens keep their ids, and those that it may take back follow them.
    additions = (*plan.additions, *_dropped_before(inputs, plan, report))
    longer = plan.model_copy(update={"additions": additions})
    return recipe.model_copy(update={"plan": longer, "required": plan.additions})


def _dropped_before(inputs: TokenizerInputs, plan: Plan, report: Report) -> list[Addition]:
    """Learn the merges again, if a search chose among them. No repo holds those that it dropped."""
    taught, request = report.initialization and report.initialization.distillation, inputs.request
    # The entries that it was told to exclude are not published, so only a new list can hold.
    if not (taught and taught.tried) or (report.request.exclude_tokens and not inputs.excluded):
        return []
    learned = learn(
        inputs.original, inputs.target, inputs.words, request, inputs.excluded, inputs.text
    ).plan
    known = {each.token for each in plan.additions}
    offered = learned.additions[: chosen_size(learned, request)]
    return [each for each in offered if each.token not in known and each.gain != ESSENTIAL]
