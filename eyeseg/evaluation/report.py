"""An evaluation's results as a Markdown table, a chart and JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean, stdev

from matplotlib.figure import Figure

from eyebase.files import write_atomically, write_file
from eyeseg.evaluation.metrics import Scores
from eyeseg.evaluation.plan import CYCLEGAN, GEOMASKGAN, GEOMASKGAN_AND_REAL, REAL, RENDERS, Experiment, Plan
from eyeseg.evaluation.result_cache import VERSION
from eyeseg.labels import CLASSES

TABLE_FILE = "table.md"
CHART_FILE = "chart.png"
RESULTS_FILE = "results.json"

_COLUMNS = {  # metric: (heading, decimal places)
    "mean_iou": ("Mean IoU", 3),
    **{f"{name}_iou": (name.capitalize(), 3) for name in CLASSES},
    "pixel_accuracy": ("Pixel accuracy", 3),
    "pupil_error_px": ("Pupil error (px)", 2),
    "image_frechet": ("Image FD", 1),
    "mask_frechet": ("Mask FD", 1),
}
_COMPARISON_TEMPLATES = {
    "gap_closed": "GeoMaskGAN closes {:.0%} of the gap in mean IoU from renders alone to the real images alone.",
    "lead_over_cyclegan": "Against CycleGAN, its mean IoU is {:+.3f}.",
    "gain_with_real": "Added to the real images, it changes their mean IoU by {:+.3f}.",
    "error_removed": "That removes {:.0%} of their error (1 minus mean IoU).",
    "pupil_gain": "Against renders alone, its pupil IoU is {:+.3f}.",
}
_METHOD_TEMPLATE = (
    "Scores on {test:,} real test images, as the mean ± the standard deviation over segmenter seeds ({seeds}). "
    "Trained from {renders:,} renders, {real:,} real pairs and {unlabelled:,} unlabelled images. "
    "Mean IoU is over the {class_count} classes that the test masks label ({classes}), so it counts background. "
    "The GeoMaskGAN and CycleGAN rows use {generator}. "
    "FD is the Fréchet distance to the test set on ResNet-18 features, and is not comparable with FID."
)
_GENERATOR_DESCRIPTIONS = {  # by `Settings.generator`
    "painter": "the U-Net of the compact preset, not the paper's generator",
    "resnet": "the ResNet generator of the paper preset",
}
_GEOMASKGAN_COLOUR = "#0f766e"
_BASELINE_COLOUR = "#a8a29e"


@dataclass(frozen=True)
class ExperimentResult:
    experiment: Experiment
    seed_scores: list[Scores]
    frechet_distances: Scores
    skipped_renders: list[str] = field(default_factory=list)  # name and cause of each that its translator rejected

    def get_values(self, metric: str) -> list[float]:
        """Return one value for each seed, one value for a Fréchet distance, or none if `metric` was not measured."""
        return [
            value for scores in (*self.seed_scores, self.frechet_distances) if (value := scores.get(metric)) is not None
        ]

    def compute_mean(self, metric: str) -> float | None:
        return fmean(values) if (values := self.get_values(metric)) else None

    def compute_std(self, metric: str) -> float | None:
        return stdev(values) if len(values := self.get_values(metric)) > 1 else None


@dataclass(frozen=True)
class EvaluationResults:
    plan: Plan
    counts: dict[str, int]  # images in "renders", "real", "unlabelled" and "test"
    rows: list[ExperimentResult]
    skipped_files: list[str] = field(default_factory=list)  # name and cause of each input that no experiment could use

    def compute_comparisons(self) -> dict[str, float]:
        """Compare GeoMaskGAN with the baselines. A ratio is omitted unless its denominator is positive."""
        iou = {row.experiment.key: fmean(row.get_values("mean_iou")) for row in self.rows}
        pupil_iou = {row.experiment.key: fmean(values) for row in self.rows if (values := row.get_values("pupil_iou"))}
        comparisons = {
            "lead_over_cyclegan": iou[GEOMASKGAN] - iou[CYCLEGAN],
            "gain_with_real": iou[GEOMASKGAN_AND_REAL] - iou[REAL],
        }
        if iou[REAL] > iou[RENDERS]:
            comparisons["gap_closed"] = (iou[GEOMASKGAN] - iou[RENDERS]) / (iou[REAL] - iou[RENDERS])
        if iou[REAL] < 1:
            comparisons["error_removed"] = comparisons["gain_with_real"] / (1 - iou[REAL])
        return comparisons | ({"pupil_gain": pupil_iou[GEOMASKGAN] - pupil_iou[RENDERS]} if pupil_iou else {})

    def format_table(self) -> str:
        """Return the contents of `table.md`: the tables, the comparisons and the method."""
        main_rows, ablation_rows = (
            [row for row in self.rows if row.experiment.is_ablation == is_ablation] for is_ablation in (False, True)
        )
        comparisons = self.compute_comparisons()
        ablation_heading = f"Ablation, at {self.plan.ablation_settings.steps:,} steps"
        blocks = [
            _format_rows("Segmenter trained on", main_rows),
            "\n".join(
                f"- {template.format(comparisons[name])}"
                for name, template in _COMPARISON_TEMPLATES.items()
                if name in comparisons
            ),
            *([_format_rows(ablation_heading, ablation_rows)] if ablation_rows else []),
            self._describe_method(),
            *self._describe_skips(),
        ]
        return "\n\n".join(blocks) + "\n"

    def _describe_method(self) -> str:
        classes = [name for name in CLASSES if self.rows[0].get_values(f"{name}_iou")]
        return _METHOD_TEMPLATE.format(
            seeds=self.plan.seeds,
            class_count=len(classes),
            classes=", ".join(classes),
            generator=_GENERATOR_DESCRIPTIONS[self.plan.settings.generator],
            **self.counts,
        )

    def _describe_skips(self) -> list[str]:
        lines = [f"Input files left out of every row: {len(self.skipped_files):,}."] if self.skipped_files else []
        lines += [
            f"Renders that {row.experiment.label} could not translate: {len(row.skipped_renders):,}."
            for row in self.rows
            if row.skipped_renders
        ]
        return [" ".join([*lines, f"`{RESULTS_FILE}` gives each name and cause."])] if lines else []

    def write(self, folder: str | Path) -> None:
        """Write `results.json`, `table.md` and `chart.png` into `folder`."""
        output_directory = Path(folder)
        record = {
            "version": VERSION,
            "plan": asdict(self.plan),
            "counts": self.counts,
            "comparisons": self.compute_comparisons(),
            "rows": [_to_record(row) for row in self.rows],
            "skipped_files": self.skipped_files,
        }
        write_file(output_directory / RESULTS_FILE, json.dumps(record, indent=1).encode())
        write_file(output_directory / TABLE_FILE, self.format_table().encode())
        with write_atomically(output_directory / CHART_FILE) as temporary_path:
            _plot_mean_iou(self.rows).savefig(temporary_path, format="png", dpi=130)


def _to_record(row: ExperimentResult) -> dict[str, object]:
    return {
        "key": row.experiment.key,
        "label": row.experiment.label,
        "is_ablation": row.experiment.is_ablation,
        "mean": {metric: row.compute_mean(metric) for metric in _COLUMNS},
        "deviation": {metric: row.compute_std(metric) for metric in row.seed_scores[0]},
        "seeds": row.seed_scores,
        "skipped_renders": row.skipped_renders,
    }


def _format_rows(heading: str, rows: list[ExperimentResult]) -> str:
    metrics = [metric for metric in _COLUMNS if rows[0].get_values(metric)]
    lines = [[heading, *(_COLUMNS[metric][0] for metric in metrics)], ["---", *("--:" for _ in metrics)]]
    lines += [[row.experiment.label, *(_format_cell(row, metric) for metric in metrics)] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _format_cell(row: ExperimentResult, metric: str) -> str:
    values = row.compute_mean(metric), row.compute_std(metric)
    return " ± ".join(f"{value:.{_COLUMNS[metric][1]}f}" for value in values if value is not None)


def _plot_mean_iou(rows: list[ExperimentResult]) -> Figure:
    """Plot a bar for each experiment and a dot for each seed."""
    figure = Figure(figsize=(8, 1 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for index, row in enumerate(rows):
        values = row.get_values("mean_iou")
        uses_geomaskgan = row.experiment.is_ablation or row.experiment.key in (GEOMASKGAN, GEOMASKGAN_AND_REAL)
        axes.barh(index, fmean(values), color=_GEOMASKGAN_COLOUR if uses_geomaskgan else _BASELINE_COLOUR)
        axes.plot(values, [index] * len(values), ".", color="black")
        axes.text(max(values) + 0.015, index, f"{fmean(values):.3f}", va="center")
    labels = [("Ablation: " if row.experiment.is_ablation else "") + row.experiment.label for row in rows]
    axes.set_yticks(range(len(rows)), labels)
    axes.set(xlim=(0, 1), xlabel="Mean IoU on the real test images, background included (dots: seeds)")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    return figure
