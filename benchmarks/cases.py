"""What is compared with what: one `Case` for each row of the table."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, get_args

from freshctr.config import ModelName

DEEPCTR = ("lr", "fm", "dnn", "wide-deep", "deepfm", "dcn", "dcnv2", "autoint", "fibinet", "pnn")
RECHUB = ("wide-deep", "deepfm", "dcn", "dcnv2", "autoint", "fibinet")
WITHOUT_VNNI = (("NUMBA_CPU_NAME", "haswell"), ("NUMBA_CPU_FEATURES", "+avx2,+fma"))


class Job(NamedTuple):
    """A call in a process of its own."""

    function: str
    """As `module:name` in this package. It takes the workload and returns its figures."""
    arguments: tuple[str | int, ...] = ()
    needs: tuple[Job, ...] = ()
    """Jobs whose files it reads."""
    environment: tuple[tuple[str, str], ...] = ()
    threads: int = 0
    """If not the workload's."""


@dataclass(frozen=True)
class Case:
    """One of freshctr's figures, beside the best of its rivals'."""

    title: str
    ours: Job
    rivals: dict[str, Job] = field(default_factory=dict)
    target: float | None = None
    """For ours ÷ the best rival's; with no rival, for the figure itself."""
    figure: str = "rows_per_second"


ENCODED = (Job("data:steps"),)
TEST_DAY = (Job("data:test_day"),)
REFERENCE, DEFAULTS, LR = (
    Job("ours.commands:train", (recipe,), TEST_DAY) for recipe in ("reference", "defaults", "lr")
)
MODEL = (REFERENCE,)
EXPORTED = (Job("ours.export:graph_and_rows", (), MODEL),)


def _our_step(model: str) -> Job:
    return Job("ours.step:step", (model,), ENCODED)


def _toolkit_steps(model: str) -> dict[str, Job]:
    toolkits = {"DeepCTR-Torch": ("deepctr", DEEPCTR), "torch-rechub": ("rechub", RECHUB)}
    return {
        name: Job(f"peers.{module}:step", (model,), ENCODED)
        for name, (module, models) in toolkits.items()
        if model in models
    }


def _step() -> list[Case]:
    title, ours = "Training step, `deepfm`", _our_step("deepfm")
    fbgemm = {f"FBGEMM, {x}": Job("peers.fbgemm:step", (x,), ENCODED) for x in ("bf16", "fp32")}
    return [
        Case(title, ours, fbgemm, 3),
        Case(title, ours, {"DeepCTR-Torch": _toolkit_steps("deepfm")["DeepCTR-Torch"]}, 10),
        Case(title, ours, {"Its matrix products alone": Job("limits:step")}, 0.55),
        Case(
            "Training step, `dcnv2`",
            _our_step("dcnv2"),
            {"Its matrix products alone": Job("limits:step", ("dcnv2",))},
            0.5,
        ),
    ]


def _models() -> list[Case]:
    rivals = {model: _toolkit_steps(model) for model in get_args(ModelName) if model != "deepfm"}
    return [
        Case(f"Training step, `{model}`", _our_step(model), peers, 3 if peers else None)
        for model, peers in rivals.items()
    ]


def _train() -> list[Case]:
    step = {"DeepCTR-Torch's bare step": _toolkit_steps("deepfm")["DeepCTR-Torch"]}
    fuxi = {"FuxiCTR": Job("peers.fuxi:train", (), TEST_DAY)}
    return [
        Case("`train`", REFERENCE, step, 8),
        Case("`train`", REFERENCE, fuxi),
        Case("`train`, peak memory", REFERENCE, {}, 1.5, "peak_gb"),
        Case("`train`, test AUC", REFERENCE, fuxi, 1, "auc"),
        Case("`train`, own defaults", DEFAULTS, step, 4),
        Case("`train`, own defaults, test AUC", DEFAULTS, {}, 0.69, "auc"),
    ]


def _lr() -> list[Case]:
    vowpal = {
        "Vowpal Wabbit": Job("peers.vowpal:train", (), (Job("data:vowpal_text", (), TEST_DAY),))
    }
    return [
        Case("`train --model lr`", LR, vowpal, 1.5),
        Case("`train --model lr`, test log loss", LR, vowpal, 1, "log_loss"),
    ]


def _wide() -> list[Case]:
    return [
        Case(
            f"`train`, 10,000 rows by 2,000 columns, {ids:,} of them ids, peak memory",
            Job("ours.commands:train_wide", (ids,), (Job("shapes:write_widest", (ids,)),)),
            target=1.5,
            figure="peak_gb",
        )
        for ids in (1990, 1000, 8)
    ]


def _onnx_runtime(batch: int, precision: str, threads: int = 0) -> dict[str, Job]:
    job = Job("peers.runtimes:onnx_runtime", (batch, precision), EXPORTED, threads=threads)
    return {f"ONNX Runtime, {precision}": job}


def _score() -> list[Case]:
    cases = []
    # freshctr scores a small batch on one thread, however many it may use.
    for batch, threads, target in (1, 1, 4), (128, 1, 4), (128, 0, None), (8192, 0, 4):
        title = f"Scoring encoded rows, batch {batch:,}{', one thread each' * threads}"
        ours = Job("ours.scoring:encoded_rows", (batch,), EXPORTED, threads=threads)
        fp32, int8 = (_onnx_runtime(batch, each, threads) for each in ("fp32", "int8"))
        open_vino = {"OpenVINO": ours._replace(function="peers.runtimes:open_vino")}
        cases.append(Case(title, ours, fp32 | int8 | open_vino, target))
    return [
        *cases,
        Case(title, ours, {"Its int8 products alone": Job("limits:scoring")}, 0.75),
        Case("Scoring encoded rows, test log loss", ours, fp32, figure="log_loss"),
    ]


def _predict() -> list[Case]:
    ours = Job("ours.scoring:raw_rows", ("auto",), MODEL)
    held_back = ours._replace(environment=WITHOUT_VNNI)
    our_onnx = {"freshctr's ONNX back end": held_back._replace(arguments=("onnx",))}
    if "cpuid_fault" in Path("/proc/cpuinfo").read_text():
        our_onnx["The same, also without VNNI"] = held_back._replace(arguments=("onnx", True))
    return [
        Case("`Model.predict`, raw Arrow strings", ours, _onnx_runtime(8192, "int8"), 2.5),
        *(
            Case("`Model.predict`, without VNNI", held_back, {name: job}, 1)
            for name, job in our_onnx.items()
        ),
        Case(
            "`predict`, file to file",
            Job("ours.commands:predict", (), MODEL),
            {"Reading + scoring + writing": Job("ours.scoring:file_stages", (), MODEL)},
            1.2,
            "seconds",
        ),
    ]


def _start() -> list[Case]:
    def case(title: str, name: str, target: float | None, needs: tuple[Job, ...] = MODEL) -> Case:
        return Case(title, Job(f"ours.commands:{name}", (), needs), {}, target, "seconds")

    return [
        case("`--help`", "show_help", 0.3, needs=()),
        case("`predict`, 10 rows", "predict_ten", 1.5),
        case("`predict`, 10 rows, first run", "first_predict", 3),
        case("`predict`, 10 rows, first run after `compile`", "first_predict_in_image", 3),
    ]


GROUPS = {
    "step": _step(),
    "models": _models(),
    "train": _train(),
    "lr": _lr(),
    "wide": _wide(),
    "score": _score(),
    "predict": _predict(),
    "start": _start(),
}
