"""Runs Tidemill and its rivals in turn, as whole processes, on the same files with the same model.

    python -m venv build/rivals && build/rivals/bin/pip install -r benchmarks/rivals/requirements.txt
    python -m benchmarks.compare CORPUS [WORK...] [--rivals build/rivals] [--rounds 3]

Tidemill starts each round with an empty home, and stores everything as it does by default. Each program first
has an untimed run on one file, in which models are downloaded and converted, and libraries come off the disk.
The timed runs have no network but loopback, which needs `unshare`.
Tesseract, which has a model of its own, must be on the PATH.
"""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.inputs import join_speech
from benchmarks.measure import TIDEMILL, Measured, measure, offline
from benchmarks.works import WHISPER, WORKS, Rows, Work

_SCRIPTS = Path(__file__).parent / "rivals"
_QUIET = {"DO_NOT_TRACK": "1", "RAY_USAGE_STATS_ENABLED": "0", "HF_HUB_OFFLINE": "1"}


def gather(corpus: Path, work: Work, folder: Path) -> Path:
    """The work's files in `folder`/files, with their truth beside it if they have one."""
    if len(work.sets) == 1:
        return corpus / work.sets[0] / "files"
    folder = folder / "files"
    folder.mkdir(parents=True)
    if not work.sets:
        text = join_speech(corpus, folder / "hour.flac", seconds=3600)
        (folder.parent / "truth.jsonl").write_text(json.dumps({"file": "hour.flac", "text": text}))
    for name in work.sets:
        for path in (corpus / name / "files").iterdir():
            (folder / f"{name}-{path.name}").symlink_to(path)
    return folder


def run_tidemill(files: Path, work: Work, *options: str, timed: bool = True) -> tuple[Measured, Rows]:
    with tempfile.TemporaryDirectory() as home:
        command = [*TIDEMILL, "ingest", str(files), *work.arguments, *options]
        measured = measure(offline(command) if timed else command, {"TIDEMILL_HOME": home})
        exported = measure([*TIDEMILL, "export", "--vectors"], {"TIDEMILL_HOME": home}).output
    return measured, {Path(row["source"]).name: row for row in map(json.loads, exported.splitlines())}


def run_rival(environment: Path, script: Sequence[str], files: Path) -> tuple[Measured, Rows]:
    extra = [str(whisper_for_rival(environment)) if one == WHISPER else one for one in script[1:]]
    with tempfile.NamedTemporaryFile() as out:
        command = [str(environment / "bin/python"), str(_SCRIPTS / script[0]), str(files), out.name, *extra]
        return measure(offline(command), _QUIET), {
            row["file"]: row for row in map(json.loads, Path(out.name).read_text().splitlines())
        }


def whisper_for_rival(environment: Path) -> Path:
    folder = environment / "whisper-base-int8"
    if not folder.exists():
        options = ["--quantization", "int8", "--copy_files", "tokenizer.json", "preprocessor_config.json"]
        converter = environment / "bin/ct2-transformers-converter"
        subprocess.run(
            [converter, "--model", "openai/whisper-base", "--output_dir", folder, *options], check=True
        )
    return folder


def warm_up(corpus: Path, work: Work, environment: Path) -> None:
    first = min((corpus / (work.sets or ["speech"])[0] / "files").iterdir())
    run_tidemill(first, work, timed=False)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, first.name).symlink_to(first)
        for script in work.rivals.values():
            run_rival(environment, script, Path(folder))


def compare(name: str, corpus: Path, environment: Path, rounds: int) -> None:
    work = WORKS[name]
    runs: dict[str, list[Measured]] = defaultdict(list)
    rows: dict[str, Rows] = {}
    with tempfile.TemporaryDirectory() as scratch:
        files = gather(corpus, work, Path(scratch))
        warm_up(corpus, work, environment)
        for _ in range(rounds):
            measured, rows["Tidemill"] = run_tidemill(files, work)
            runs["Tidemill"].append(measured)
            for rival, script in work.rivals.items():
                measured, rows[rival] = run_rival(environment, script, files)
                runs[rival].append(measured)
        reference = rows[next(iter(work.rivals))]
        for who, own in runs.items():
            ratios = [
                theirs.seconds / ours.seconds for theirs, ours in zip(own, runs["Tidemill"], strict=True)
            ]
            ratio = (
                "" if who == "Tidemill" else f"{median(ratios):.1f}× ({min(ratios):.1f} to {max(ratios):.1f})"
            )
            seconds, peak = median(run.seconds for run in own), max(run.peak_bytes for run in own) / 2**30
            quality = work.score(files.parent, rows[who], reference)
            if reused := sum(bool(row.get("reuse")) for row in rows[who].values()):
                quality += f"; {reused} files reused"
            print(f"| {name} | {who} | {seconds:.1f} s | {ratio} | {peak:.1f} GiB | {quality} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"of {', '.join(WORKS)}")
    parser.add_argument("--rivals", type=Path, default=Path("build/rivals"), help="the rivals' environment")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    environment = arguments.rivals.absolute()
    if not (environment / "models-downloaded").exists():
        subprocess.run([environment / "bin/python", _SCRIPTS / "plain_models.py"], check=True)
        (environment / "models-downloaded").touch()
    print("| work | program | time | Tidemill is faster by | peak memory | quality |\n" + "| --- " * 6 + "|")
    for name in arguments.works or WORKS:
        compare(name, arguments.corpus.resolve(), environment, arguments.rounds)


if __name__ == "__main__":
    main()
