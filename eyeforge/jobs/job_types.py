"""The registry of job types. The Train tab's forms, their validation and their limits are derived from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from eyebase.errors import InputError
from eyeforge.jobs.context import JobContext, JobReport
from eyeforge.jobs.forms import JobRequest, OptionField, UploadField
from eyeforge.jobs.storage import Job
from eyeforge.pytorch import is_pytorch_pending, require_pytorch
from eyeseg.evaluation.plan import Plan
from eyeseg.settings import preset
from glasses.subspace import subspace

TRY_ON_TAB = "Try on"
EYES_TAB = "Eyes"
MAX_AXIS_COUNT = 32


@dataclass(frozen=True)
class JobType:
    """A form and its handler.

    `handler_module` is imported on first use. It defines `validate_request(request)`, which raises before the job is
    queued, and `run_job(context)`, which returns a `JobReport`.
    """

    title: str
    description: str
    button_label: str
    handler_module: str
    tab: str  # the tab that the job belongs to
    uploads: tuple[UploadField, ...] = ()
    options: tuple[OptionField, ...] = ()
    produces_model: bool = True  # the result can be selected as the model of `tab`
    has_estimate: bool = False  # the handler also defines `estimate_duration(options)`, which returns a sentence
    is_quick: bool = False  # takes seconds, so it runs in a separate queue from the long jobs
    public: bool = False  # offered to public visitors
    needs_pytorch: bool = True  # PyTorch is installed before the handler is imported

    @property
    def is_awaiting_pytorch(self) -> bool:
        return self.needs_pytorch and is_pytorch_pending()

    def parse_options(self, form_data: Mapping[str, Any]) -> dict[str, Any]:
        """Return the validated value of every option. Unknown keys of `form_data` are ignored."""
        return {option.name: option.parse(form_data.get(option.name)) for option in self.options}

    def estimate_duration(self, form_data: Mapping[str, Any]) -> str:
        if not self.has_estimate:
            return ""
        return self._import_function("estimate_duration")(self.parse_options(form_data))

    def validate_request(self, request: JobRequest) -> None:
        self._import_function("validate_request")(request)

    def run_job(self, context: JobContext) -> JobReport:
        if self.needs_pytorch:
            context.require_pytorch()
        return self._import_function("run_job")(context)

    def _import_function(self, name: str) -> Any:
        if self.needs_pytorch:
            require_pytorch()
        return resolve_name(f"{self.handler_module}:{name}")


_DATASET_PLACEHOLDER = "Or a folder or ZIP on this machine"
_MODEL_PLACEHOLDER = "Or hf://owner/name, or a path on this machine"
_FRAMES_HINT = "Front views: silhouettes, transparent PNGs, or product shots on a plain background."
_CLASSES_HINT = "indices, grey, rit-eyes, mobius, or like 1=iris, 2=pupil. Inferred if left empty."
_FIT_OPTIONS = (
    OptionField("collection", "Fit from", "both", {"both": "Mine and the built-in frames", "own": "Only mine"}),
    OptionField("axes", "Axes", 16, bounds=(1, MAX_AXIS_COUNT), hint="More axes follow each frame more closely."),
)
_EYE_DATASET_UPLOADS = tuple(
    UploadField(name, label, hint, path_placeholder=_DATASET_PLACEHOLDER)
    for name, label, hint in (
        ("renders", "Renders", "With their masks, in a ZIP or a folder."),
        ("images", "Real images", "From your camera. Those without a mask are used too."),
        # Not named "masks": a dataset reads a sibling directory of that name, so the renders would get these masks.
        ("real masks", "Real masks", "Named after their images; not needed if they came with them."),
    )
)
_CLASS_MAPPING_OPTIONS = (
    OptionField("render_classes", "The renders' class mapping", hint=_CLASSES_HINT),
    OptionField("real_classes", "The real masks' class mapping"),
)

# The keys and the field names are stored in job.json.
JOB_TYPES = {
    "refit": JobType(
        "Your own frames",
        "Teach the Try on sliders new shapes. It takes a few seconds.",
        "Refit the sliders",
        "eyeforge.jobs.handlers.refit",
        TRY_ON_TAB,
        (UploadField("frames", "Frames", _FRAMES_HINT, accepts="frames"),),
        _FIT_OPTIONS,
        is_quick=True,
        public=True,
        needs_pytorch=False,
    ),
    "subspace": JobType(
        "Saved sliders",
        "Open a subspace that you downloaded here, or made with the command line.",
        "Open the subspace",
        "eyeforge.jobs.handlers.saved_subspace",
        TRY_ON_TAB,
        (
            UploadField(
                "subspace", "Subspace", "A .safetensors file.", "file", _MODEL_PLACEHOLDER, max_bytes=subspace.MAX_BYTES
            ),
        ),
        is_quick=True,
        public=True,
        needs_pytorch=False,  # the handler requests it for a stylegan subspace
    ),
    "stylegan": JobType(
        "StyleGAN engine",
        "Fit the paper's engine, e4e and StyleGAN2. A fit that passes validation is installed on this machine.",
        "Start the fit",
        "eyeforge.jobs.handlers.stylegan_fit",
        TRY_ON_TAB,
        (
            UploadField("frames", "Frames", f"Optional. {_FRAMES_HINT}", accepts="frames"),
            UploadField(
                "faces",
                "Faces",
                "Optional. Portraits that look ahead, without glasses. The generator draws the rest.",
                accepts="photos",
                path_placeholder="Or a folder on this machine",
            ),
        ),
        (
            *_FIT_OPTIONS,
            OptionField("count", "Faces to learn from", bounds=(24, 2000), hint="If empty, 24, or 1,000 on a GPU."),
        ),
        has_estimate=True,
    ),
    "translator": JobType(
        "Your own camera",
        "Train a translator that makes eye renders look like your camera's pictures.",
        "Start training",
        "eyeforge.jobs.handlers.translator",
        EYES_TAB,
        (
            *_EYE_DATASET_UPLOADS,
            UploadField(
                "translator",
                "Another model to start from",
                "Optional.",
                accepts="file",
                path_placeholder=_MODEL_PLACEHOLDER,
            ),
        ),
        (
            OptionField("start", "Start from", "model", {"model": "The shipped model, or mine", "nothing": "Nothing"}),
            OptionField("minutes", "Minutes", 10.0, bounds=(0.01, 10_000), hint="The best weights by then are kept."),
            *_CLASS_MAPPING_OPTIONS,
        ),
    ),
    "saved-translator": JobType(
        "Saved translator",
        "Open a translator that you downloaded here, or trained with the command line.",
        "Open the translator",
        "eyeforge.jobs.handlers.saved_translator",
        EYES_TAB,
        (
            UploadField(
                "translator", "Translator", "A .safetensors file.", accepts="file", path_placeholder=_MODEL_PLACEHOLDER
            ),
        ),
        is_quick=True,
    ),
    "evaluation": JobType(
        "Evaluation",
        "Measure whether translated pairs train a better segmenter for your camera. It takes hours without a GPU.",
        "Start the evaluation",
        "eyeforge.jobs.handlers.evaluation",
        EYES_TAB,
        (
            *_EYE_DATASET_UPLOADS,
            UploadField(
                "test", "Test images", "Other real images, with their masks.", path_placeholder=_DATASET_PLACEHOLDER
            ),
        ),
        (
            OptionField(
                "rows", "Compare", "main", {"main": "The six training sets", "ablations": "With the ablations"}
            ),
            OptionField("steps", "Steps for a translator", preset().steps, bounds=(1, 10**6)),
            OptionField("segmenter_steps", "Steps for a segmenter", Plan.segmenter_steps, bounds=(1, 10**6)),
            OptionField("seeds", "Segmenters for each set", Plan.seeds, bounds=(1, 20)),
            OptionField(
                "frechet", "Fréchet distances", "yes", {"yes": "Measure (downloads ResNet-18)", "no": "Leave out"}
            ),
            *_CLASS_MAPPING_OPTIONS,
        ),
        produces_model=False,
    ),
}


def get_job_type(job: Job) -> JobType:
    """Raise `InputError` if the job's record is unreadable or names an unknown type."""
    if job.record["kind"] not in JOB_TYPES:
        raise InputError("This kind of job needs a newer Eyeforge; upgrade to open it.")
    return JOB_TYPES[job.record["kind"]]
