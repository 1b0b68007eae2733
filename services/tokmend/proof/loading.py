"""Check promise 5: transformers gives the ids that tokenizer.json does."""

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from tokmend.proof.checks import judged, quoted
from tokmend.report.tokenizer import PromiseCheck
from tokmend.scripts.probes import mixed_texts, probe_texts
from tokmend.scripts.target import Target
from tokmend.tokenizer.format import loader
from tokmend.tokenizer.format.file import TokenizerFile, read_tokenizer
from tokmend.tokenizer.format.loader import Loaded


@dataclass(frozen=True)
class LoadCheck:
    """transformers loads a finished folder while other work goes on."""

    folder: Path
    target: Target
    texts: tuple[str, ...]
    answer: Future[Loaded]

    @classmethod
    def start(cls, folder: Path, target: Target) -> "LoadCheck":
        probes = (texts[0] for texts in probe_texts().values())
        texts = (*target.sample, *mixed_texts(target), *probes, *probe_texts()["symbols"])
        return cls(folder, target, texts, loader.load(folder, texts))

    def check(self, old: TokenizerFile, source: Loaded) -> PromiseCheck:
        """`source` is what transformers made of the original."""
        new = read_tokenizer(self.folder / "tokenizer.json")
        raw = [encoding.ids for encoding in new.engine.encode_batch_fast(self.texts)]
        loaded = self.answer.result()
        if loaded.error:
            return judged(5, [f"AutoTokenizer fails with {loaded.error}"], "")
        triples = zip(self.texts, loaded.ids, raw, strict=True)
        differing = [text for text, ids, expected in triples if ids != expected]
        faults = [*self._id_faults(differing, source, old)]
        faults += [
            *self._special_faults(loaded, source),
            *self._chat_faults(loaded, source, old, new),
        ]
        faults += [f"AutoTokenizer warns: {quoted(w)}" for w in loaded.warnings if "regex" in w]
        chats = f", and {len(loaded.chats)} chats render as before" * bool(loaded.chats)
        if any(old.encode([text]) != [ids] for text, ids in source.chats):
            chats += (
                ", with the ids of the original's tokenizer.json; this version's class for the "
                "original ignores a part of that file, and gives other ids"
            )
        kept = f"transformers {loaded.version} gives tokenizer.json's ids on {len(raw):,} passages"
        return judged(5, faults, kept + chats)

    def _id_faults(self, texts: list[str], source: Loaded, old: TokenizerFile) -> Iterator[str]:
        """A class that is kept may go on differing where it differed from the source's file."""
        if source.own_class and texts:
            pairs = zip(
                old.encode(texts), old.edited(**source.own_steps).encode(texts), strict=True
            )
            texts = [text for text, (a, b) in zip(texts, pairs, strict=True) if a == b]
        loader_name = f"{source.own_class}, which this model needs," if source.own_class else ""
        for text in texts:
            yield f"{loader_name or 'AutoTokenizer'} and tokenizer.json disagree on {quoted(text)}"

    def _special_faults(self, loaded: Loaded, source: Loaded) -> Iterator[str]:
        for role, name in source.roles.items():
            if loaded.special_ids.get(loaded.roles.get(role, "")) != source.special_ids.get(name):
                yield f"the {role} is not {quoted(name)} at its old id"
        for role, name in source.named_tokens.items():
            if loaded.named_tokens.get(role) != name:
                yield f"the {role} is not {quoted(name)}"
        for what, ids in source.frames.items():
            if loaded.frames.get(what) != ids:
                yield f"{what} gets other special tokens than before"

    def _chat_faults(
        self, loaded: Loaded, source: Loaded, old: TokenizerFile, new: TokenizerFile
    ) -> Iterator[str]:
        if [text for text, _ in loaded.chats] != [text for text, _ in source.chats]:
            yield "the chat template renders another text"
        for text, ids in loaded.chats:
            if [ids] != (new if self.target.occurs_in(text) else old).encode([text]):
                yield "a chat gets other ids"
