"""Pin the source, read the text, learn the merges once, and say what is wrong."""

from tokmend.collector import collector_paused
from tokmend.publish.push import check_push
from tokmend.source.fetch import fetch_small_files
from tokmend.source.resolve import resolve
from tokmend.stage import Workspace
from tokmend.stages import layout
from tokmend.stages.texts import write_texts
from tokmend.tokenizer import diagnosis, loader
from tokmend.tokenizer.file import write_tokenizer
from tokmend.tokenizer.folder import FRAMING_PROBE
from tokmend.tokenizer.learn import learn
from tokmend.tokenizer.original import is_plain_bytes, require_loaded
from tokmend.tokenizer.recipe import Recipe
from tokmend.tokenizer.study import study


@collector_paused()
def diagnose(workspace: Workspace) -> None:
    request, out, progress = workspace.request, workspace.out, workspace.progress
    repairs = request.kind == "repair"
    progress("finding the model", 0)
    source = resolve(request.model, need_weights=repairs and not request.tokenizer_only)
    loading = None
    if repairs:
        if request.push:
            check_push(request.push, source, workspace.job_id)
        loading = loader.load(fetch_small_files(source), [FRAMING_PROBE], is_source=True)

    progress("reading the text", 0.1)
    found = study(request, source, workspace.locate, progress)
    lesson = None
    if found.text and not is_plain_bytes(found.original):
        progress("learning merges", 0.4)
        lesson = learn(found.original, found.target, found.words, request, found.excluded)
    progress("measuring", 0.7)
    diagnosis.diagnose(found, lesson).write(out / layout.DIAGNOSIS)

    if lesson and loading:
        write_tokenizer(found.original, out / layout.ORIGINAL)
        Recipe.of(found, lesson.plan).write(out / layout.RECIPE, indent=None)
        if not request.tokenizer_only:
            write_texts(found, workspace)
        require_loaded(loading.result(), source).write(out / layout.LOADED)
