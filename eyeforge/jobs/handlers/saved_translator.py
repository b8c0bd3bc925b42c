"""The job that opens a saved translator, so that the Eyes tab can use it."""

from pathlib import Path

from eyebase.errors import InputError
from eyebase.files import write_file
from eyebase.progress import Progress
from eyeforge.jobs.context import JobContext, JobReport
from eyeforge.jobs.forms import JobRequest

_RESULT_FILE = "translator.safetensors"


def validate_request(request: JobRequest) -> None:
    if request.get_model_source("translator") is None:
        raise InputError("There is no translator to open; add its file.")


def run_job(context: JobContext) -> JobReport:
    context.report_progress(Progress(0, stage="Opening the translator"))
    return copy_translator(context.request.get_model_source("translator") or "", context.output_directory)


def copy_translator(source: Path | str, output_directory: Path) -> JobReport:
    """Validate the translator `source` by loading it, and copy it. Return a report that offers the copy."""
    from eyeseg import Translator
    from eyeseg.model_files import find_model

    path = find_model(source, "translator")
    width, height = Translator.load(path, "cpu").camera.size
    write_file(output_directory / _RESULT_FILE, path.read_bytes())
    return JobReport([f"A translator for a camera of {width} x {height} pixels."], download=_RESULT_FILE)
