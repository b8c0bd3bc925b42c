"""Runs an evaluation's experiments, caching each result."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from time import monotonic

import numpy as np

from eyebase.device import choose_device
from eyebase.errors import InputError
from eyebase.frechet import compute_frechet_distance
from eyebase.images.image_files import write_image
from eyebase.progress import MessageCallback, Progress, ProgressCallback, ignore_update
from eyeseg.camera import build_cover_transform, compute_view_size
from eyeseg.data.dataset import Dataset
from eyeseg.evaluation.features import FeatureExtractor, load_resnet_extractor
from eyeseg.evaluation.metrics import Scores, compute_scores
from eyeseg.evaluation.plan import Experiment, Plan
from eyeseg.evaluation.report import EvaluationResults, ExperimentResult
from eyeseg.evaluation.result_cache import ResultCache
from eyeseg.evaluation.training_sets import BASELINE_BUILDERS, build_translated_set, limit_masks, select_even_indices
from eyeseg.inference.translator import Translator
from eyeseg.labeling.segmenter import Segmenter
from eyeseg.labels import PUPIL, Array, build_label_lookup
from eyeseg.training.domains import load_domains, scale_to_view
from eyeseg.training.memory_maps import compute_fingerprint, stack_on_disk
from eyeseg.training.migration import compute_legacy_fingerprint
from eyeseg.training.run import lock_run_directory, read_run_progress
from eyeseg.training.segmenter_training import SegmenterSettings, fit_segmenter
from eyeseg.training.trainer import train
from eyeseg.visualization import draw_mask_outlines, tile_images

_SEGMENTER_SETTINGS = SegmenterSettings(zoom=(0.85, 1.2), shift=0.08, turn_deg=15, batch=4)
_MAX_FRECHET_SAMPLES = 2000
_SHEET_COLUMNS = 10


def evaluate(
    synthetic: Dataset,
    real: Dataset,
    unlabelled: Dataset | None,
    test: Dataset,
    folder: str | Path,
    plan: Plan | None = None,
    *,
    frechet: bool = True,
    device: str | None = None,
    on_progress: ProgressCallback = ignore_update,
    on_stage: MessageCallback = ignore_update,
    on_message: MessageCallback = ignore_update,
) -> EvaluationResults:
    """Train and score every experiment of `plan`, and write table.md, chart.png and results.json into `folder`.

    Repeating the call resumes an interrupted evaluation, and may add seeds or the ablations. `on_progress` counts
    training steps, `on_stage` gets a description of each training run as it starts, and `on_message` reports
    unusable files.
    """
    cache = ResultCache(Path(folder))
    cache.check_directory()
    runner = EvaluationRunner((synthetic, real, unlabelled), test, cache, plan or Plan(), device, on_message)
    extractor = load_resnet_extractor(choose_device(device)) if frechet else None  # a failed download fails early
    with lock_run_directory(cache.output_directory):
        cache.bind_configuration(
            runner.get_configuration(),
            partial(compute_legacy_fingerprint, *runner.datasets, runner.plan.settings, test),
        )
        counter = StepCounter(*runner.count_steps(), on_progress, on_stage)
        rows = [runner.run_experiment(experiment, extractor, counter) for experiment in runner.experiments]
        results = EvaluationResults(runner.plan, runner.count_images(), rows, runner.skipped_files)
        results.write(cache.output_directory)
    return results


class StepCounter:
    """Reports the steps of all training runs as one progress count."""

    def __init__(self, done: int, total: int, on_progress: ProgressCallback, on_stage: MessageCallback) -> None:
        self.done = done
        self.total = total
        self.on_progress = on_progress
        self.on_stage = on_stage
        self._initial_done = done
        self._start_time = monotonic()

    def increment(self, _: Progress) -> None:
        self.done += 1
        seconds_per_step = (monotonic() - self._start_time) / (self.done - self._initial_done)
        self.on_progress(Progress(self.done, self.total, seconds_per_step * (self.total - self.done)))


class EvaluationRunner:
    """The test set is used only for scoring: never for training, checkpoint selection or framing."""

    def __init__(
        self,
        datasets: tuple[Dataset, Dataset, Dataset | None],
        test: Dataset,
        cache: ResultCache,
        plan: Plan,
        device: str | None,
        on_skip: MessageCallback,
    ) -> None:
        self.datasets = datasets  # synthetic, real and unlabelled
        self.test = test
        self.cache = cache
        self.plan = plan
        self.device = device
        self._on_skip = on_skip
        self.skipped_files: list[str] = []
        on_skip = partial(self._record_skip, self.skipped_files, "")
        self.domains = domains = load_domains(*datasets, plan.settings, on_skip)
        view_size = domains.camera.view
        self.test_pairs = stack_on_disk(
            (scale_to_view(image, view_size, mask) for _, image, mask in test.read_pairs(on_skip)), "test pairs"
        )
        training_hashes = {
            compute_fingerprint(image[None]) for images in (domains.real[:, 0], domains.unlabelled) for image in images
        }
        if leak_count := sum(compute_fingerprint(image[None]) in training_hashes for image in self.test_pairs[:, 0]):
            raise InputError(f"{leak_count:,} of the test images are also training images; keep the two sets apart.")
        self.segmenter_view_size = compute_view_size(domains.camera.size, plan.segmenter_size or plan.settings.size)
        self.label_lookup = build_label_lookup(self.test_pairs[:, 1])
        self.experiments = plan.list_experiments(len(datasets[1].split_by_mask_presence()[0].items))
        self._training_sets: dict[str, Array] = {}

    def get_configuration(self) -> dict[str, object]:
        """Return everything that a cached result depends on."""
        domains = self.domains
        return {
            "data": compute_fingerprint(domains.synthetic, domains.real, domains.unlabelled, self.test_pairs),
            "settings": asdict(self.plan.settings),
            "segmenter_steps": self.plan.segmenter_steps,
            "segmenter_size": self.segmenter_view_size,
        }

    def count_images(self) -> dict[str, int]:
        return {
            "renders": len(self.domains.synthetic),
            "real": len(self.domains.real),
            "unlabelled": len(self.domains.unlabelled),
            "test": len(self.test_pairs),
        }

    def count_steps(self) -> tuple[int, int]:
        """Return the number of completed training steps and the total."""
        segmenter_keys = [
            f"{self._get_cache_key(experiment)}-seed-{seed}"
            for experiment in self.experiments
            for seed in range(self.plan.seeds)
        ]
        done = self.plan.segmenter_steps * sum(map(self.cache.contains, segmenter_keys))
        total = self.plan.segmenter_steps * len(segmenter_keys)
        for experiment in self.experiments:
            if experiment.translator:
                done += (read_run_progress(self._get_run_directory(experiment)) or (0, 0.0))[0]
                total += experiment.translator.settings.steps
        return done, total

    def run_experiment(
        self, experiment: Experiment, extractor: FeatureExtractor | None, counter: StepCounter
    ) -> ExperimentResult:
        key = self._get_cache_key(experiment)
        self._train_translator(experiment, counter)
        scores = [
            self.cache.get_or_compute(f"{key}-seed-{seed}", partial(self._train_and_score, experiment, seed, counter))
            for seed in range(self.plan.seeds)
        ]
        distances = (
            self.cache.get_or_compute(f"{key}-frechet", partial(self._compute_distances, experiment, extractor))
            if extractor
            else {}
        )
        return ExperimentResult(experiment, scores, distances, self._read_skipped_renders(experiment))

    def _record_skip(self, messages: list[str], prefix: str, message: str) -> None:
        messages.append(message)
        self._on_skip(prefix + message)

    def _read_skipped_renders(self, experiment: Experiment) -> list[str]:
        keys = [
            f"{self._get_cache_key(source)}-skipped" for source in self.experiments if source.key in experiment.sources
        ]
        return [
            message
            for key in filter(self.cache.contains, keys)
            for message in self.cache.get_or_compute(key, dict)["messages"]
        ]

    def _translate_renders(self, experiment: Experiment) -> Array:
        """The skipped renders' messages are cached, so that a resumed evaluation still reports them."""
        messages: list[str] = []
        on_skip = partial(self._record_skip, messages, f"{experiment.label} skips ")
        translator = Translator.load(self._get_run_directory(experiment), self.device)
        pairs = build_translated_set(self.domains, translator, on_skip)
        self.cache.get_or_compute(f"{self._get_cache_key(experiment)}-skipped", lambda: {"messages": messages})
        return pairs

    def _get_cache_key(self, experiment: Experiment) -> str:
        """An ablation's key includes its budget, so that the budget can be chosen after the main experiments."""
        steps = self.plan.ablation_settings.steps
        return f"{experiment.key}-{steps}-steps" if experiment.is_ablation else experiment.key

    def _get_run_directory(self, experiment: Experiment) -> Path:
        return self.cache.output_directory / "translators" / self._get_cache_key(experiment)

    def _train_translator(self, experiment: Experiment, counter: StepCounter) -> None:
        run_directory = self._get_run_directory(experiment)
        synthetic, real, unlabelled = self.datasets
        saved_progress = read_run_progress(run_directory)
        spec = experiment.translator
        if spec and (saved_progress is None or saved_progress[0] < spec.settings.steps):
            counter.on_stage(f"{experiment.label}: training the translator")
            train(
                synthetic,
                limit_masks(real, spec.mask_count),
                unlabelled,
                run_directory,
                spec.settings,
                resume=saved_progress is not None,
                device=self.device,
                on_progress=counter.increment,
            )

    def _get_training_set(self, source: str) -> Array:
        """Build the set on first use, and write its sample sheet."""
        if source not in self._training_sets:
            if source in BASELINE_BUILDERS:
                pairs = BASELINE_BUILDERS[source](self.domains)
            else:
                pairs = self._translate_renders(
                    next(experiment for experiment in self.experiments if experiment.key == source)
                )
            samples = pairs[select_even_indices(len(pairs), _SHEET_COLUMNS)]
            sample_sheet = tile_images([list(samples[:, 0]), [draw_mask_outlines(*pair) for pair in samples]])
            write_image(self.cache.output_directory / "samples" / f"{source}.png", sample_sheet)
            self._training_sets[source] = pairs
        return self._training_sets[source]

    def _train_and_score(self, experiment: Experiment, seed: int, counter: StepCounter) -> Scores:
        """Train one segmenter and score it on the test set."""
        counter.on_stage(f"{experiment.label}: segmenter {seed + 1} of {self.plan.seeds}")
        camera = self.domains.camera
        view_size = self.segmenter_view_size
        training_sets = [self._get_training_set(source) for source in experiment.sources]
        settings = replace(_SEGMENTER_SETTINGS, view=view_size, steps=self.plan.segmenter_steps, seed=seed)
        stored_scale = min(np.divide(camera.view, view_size))
        network = fit_segmenter(training_sets, stored_scale, settings, choose_device(self.device), counter.increment)
        segmenter = Segmenter(network.eval(), view_size, camera.iris / stored_scale, self.label_lookup)
        return compute_scores(
            (mask, segmenter.segment_view(image, build_cover_transform(image.shape, view_size)))
            for _, image, mask in self.test.read_pairs(ignore_update)
        )

    def _compute_distances(self, experiment: Experiment, extractor: FeatureExtractor) -> Scores:
        """Every experiment contributes equally many pairs, because the Fréchet distance is biased by sample size."""
        sample_count = min(len(self.domains.synthetic), len(self.domains.real), _MAX_FRECHET_SAMPLES)
        count_per_source = max(1, sample_count // len(experiment.sources))
        training_pairs = np.concatenate(
            [
                pairs[select_even_indices(len(pairs), count_per_source)]
                for pairs in map(self._get_training_set, experiment.sources)
            ]
        )
        samples = training_pairs, self.test_pairs[select_even_indices(len(self.test_pairs), _MAX_FRECHET_SAMPLES)]
        class_grey_levels = self.label_lookup * np.uint8(255 // PUPIL)
        return {
            "image_frechet": compute_frechet_distance(*(extractor(pairs[:, 0]) for pairs in samples)),
            "mask_frechet": compute_frechet_distance(*(extractor(class_grey_levels[pairs[:, 1]]) for pairs in samples)),
        }
