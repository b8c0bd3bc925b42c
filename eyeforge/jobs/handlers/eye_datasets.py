"""Opens a form's renders and real images as datasets."""

from dataclasses import replace

from eyebase.errors import InputError
from eyeforge.jobs.context import JobContext
from eyeforge.jobs.forms import JobRequest
from eyeseg.data.dataset import Dataset

READING_STAGE = "Reading the images"
_MAX_PROBED_PAIRS = 20


def open_training_datasets(request: JobRequest) -> tuple[Dataset, Dataset]:
    """Return the renders and the real images."""
    options = request.options
    renders = open_labelled_dataset(request, "renders", "render", options["render_classes"])
    return renders, open_labelled_dataset(request, "images", "real image", options["real_classes"], "real masks")


def open_labelled_dataset(
    request: JobRequest, image_field: str, item_name: str, classes: str, mask_field: str = ""
) -> Dataset:
    """Raise `InputError`, which calls an image `item_name`, unless one of the first image-mask pairs is readable."""
    if not (source := request.get_dataset_source(image_field)):
        raise InputError(f"There are no {item_name}s yet; add them.")
    dataset = Dataset.open(source, request.get_dataset_source(mask_field) if mask_field else None, classes)
    labelled, _ = dataset.split_by_mask_presence()
    if not labelled.items:
        raise InputError(f"No {item_name} has a mask; add some, each named after its image.")
    error_messages: list[str] = []
    if not next(replace(labelled, items=labelled.items[:_MAX_PROBED_PAIRS]).read_pairs(error_messages.append), None):
        raise InputError(error_messages[0])
    return dataset


def log_dataset_summaries(context: JobContext, *datasets: Dataset) -> None:
    for dataset in datasets:
        for line in dataset.describe():
            context.log(line)
