"""`make demo`: start the daemon, repair a model over HTTP, print the figures, and stop it again."""

import argparse
import itertools
import os
import subprocess
import sys
from pathlib import Path

from tokmend_api.cli import main as tokmend

TOKMEND = [sys.executable, "-P", "-c", "import sys, tokmend_api.cli as c; sys.exit(c.main())"]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `tokmend submit`.", allow_abbrev=False
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--script", default="Devanagari")
    parser.add_argument("--corpus", default="")
    args, options = parser.parse_known_args()
    home = Path("demo-output").absolute()
    home.mkdir(exist_ok=True)
    # Each run has a daemon of its own, so none resumes the job of one that was interrupted.
    run = next(path for n in itertools.count(1) if not (path := home / f"run-{n}").exists())
    run.mkdir()
    if args.corpus:
        options += ["--corpus", args.corpus]
    with (
        (run / "daemon.log").open("w") as log,
        subprocess.Popen(
            [*TOKMEND, "serve", "--port", "0", "--data-dir", str(run / "daemon")],
            env=_environment(args.model, args.corpus),
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as daemon,
    ):
        try:
            assert daemon.stdout is not None
            if not (greeting := daemon.stdout.readline()):
                print(Path(log.name).read_text(), end="", file=sys.stderr)
                return daemon.wait()
            print(f"{greeting.strip()}, and logs to {log.name}", file=sys.stderr)
            where = ["--url", greeting.split()[-1], "--out", str(run / "model")]
            return tokmend(["submit", args.model, args.script, *where, *options])
        finally:
            daemon.terminate()


def _environment(*inputs: str) -> dict[str, str]:
    """A private daemon, whatever the user's own settings, which may read the demo's inputs."""
    ours = {name: value for name, value in os.environ.items() if not name.startswith("TOKMEND_")}
    roots = {root for name in inputs if name for root in _roots(Path(name).absolute())}
    return ours | {"TOKMEND_ALLOWED_ROOTS": ",".join(map(str, roots))}


def _roots(path: Path) -> list[Path]:
    """A glob's folder, or a folder and the files in it, which may be links into a cache."""
    if "*" in str(path):
        return [next(parent for parent in path.parents if parent.is_dir())]
    return [path, *filter(Path.is_symlink, path.rglob("*"))] if path.is_dir() else []


if __name__ == "__main__":
    sys.exit(main())
