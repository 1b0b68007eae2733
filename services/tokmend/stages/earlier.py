"""What the two tokenizer stages left, as the later stages need it."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tokmend.report.tokenizer import Diagnosis
from tokmend.scripts.target import Target, target_of
from tokmend.stage import Workspace
from tokmend.stages import layout
from tokmend.tokenizer.file import TokenizerFile, read_tokenizer
from tokmend.tokenizer.folder import write_folder
from tokmend.tokenizer.loader import Loaded


@dataclass(frozen=True)
class Earlier:
    workspace: Workspace

    @cached_property
    def diagnosed(self) -> Path:
        return self.workspace.artifacts("diagnose")

    @cached_property
    def rebuilt(self) -> Path:
        return self.workspace.artifacts("rebuild")

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis.read(self.diagnosed / layout.DIAGNOSIS)

    @cached_property
    def account(self) -> layout.Rebuilt:
        return layout.Rebuilt.read(self.rebuilt / layout.REBUILT)

    @cached_property
    def loaded(self) -> Loaded:
        return Loaded.read(self.diagnosed / layout.LOADED)

    @property
    def original(self) -> TokenizerFile:
        return read_tokenizer(self.rebuilt / layout.ORIGINAL)

    @property
    def target(self) -> Target:
        request = self.workspace.request
        return target_of(request.script, request.language, request)

    def write_tokenizer_files(self, folder: Path) -> None:
        """A rebuild serves every model with its tokenizer, so each adds its own config to it."""
        write_folder(
            folder,
            read_tokenizer(self.rebuilt / layout.TOKENIZER),
            source=self.diagnosis.source,
            loaded=self.loaded,
            renamed=self.account.rebuild.renamed_specials,
        )
        for name in (layout.NEW_TOKENS, layout.REPLACEMENT_MAP):
            if (self.rebuilt / name).exists():
                shutil.copyfile(self.rebuilt / name, folder / name)
