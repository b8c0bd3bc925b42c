"""The job that opens a saved subspace. The worker process renders every axis before the app uses the file."""

from eyebase.errors import InputError, LimitError
from eyebase.progress import Progress
from eyeforge.jobs.context import JobContext, JobReport
from eyeforge.jobs.forms import JobRequest
from eyeforge.jobs.handlers.subspace_report import write_subspace_report
from glasses.engines import get_engine_spec
from glasses.subspace.subspace import Subspace

_MAX_AXIS_COUNT = 128


def validate_request(request: JobRequest) -> None:
    _load_subspace(request)


def run_job(context: JobContext) -> JobReport:
    subspace = _load_subspace(context.request)
    if subspace.engine != "render":
        context.require_pytorch()
    context.report_progress(Progress(0, stage="Drawing each axis"))
    return write_subspace_report(subspace, context.output_directory)


def _load_subspace(request: JobRequest) -> Subspace:
    source = request.get_model_source("subspace")
    if source is None:
        raise InputError("There is no subspace to open; add its file.")
    subspace = Subspace.load(source)
    if (axis_count := len(subspace.labels)) > _MAX_AXIS_COUNT:
        raise LimitError(f"The page shows at most {_MAX_AXIS_COUNT} axes, got {axis_count}; fit again with fewer.")
    get_engine_spec(subspace.engine)  # raises for an unknown engine
    if request.public and subspace.engine != "render":
        raise InputError("This app opens only the render engine's subspaces; run Eyeforge on your own machine for it.")
    return subspace
