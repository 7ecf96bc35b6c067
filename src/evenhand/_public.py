"""Every name that `evenhand` exports. `as` tells type checkers that it is meant for export."""

from evenhand.core.calls import (
    CallFailed as CallFailed,
    Message as Message,
    Provider as Provider,
    Remedy as Remedy,
    Reply as Reply,
    Request as Request,
    Tokens as Tokens,
    UnusableReply as UnusableReply,
)
from evenhand.core.errors import (
    EvenhandError as EvenhandError,
    EvenhandWarning as EvenhandWarning,
    InputError as InputError,
    JudgeError as JudgeError,
    SettingsError as SettingsError,
    StoreError as StoreError,
)
from evenhand.core.figures import Interval as Interval
from evenhand.core.outcomes import Unscored as Unscored
from evenhand.core.selection import Selection as Selection
from evenhand.core.usage import Usage as Usage
from evenhand.data.case import Case as Case, Pair as Pair
from evenhand.jobs.causes.job import afind_causes as afind_causes, find_causes as find_causes
from evenhand.jobs.compare.job import acompare_targets as acompare_targets, compare_targets as compare_targets
from evenhand.jobs.compare.result import TargetComparison as TargetComparison
from evenhand.jobs.compare.sampling import asample_cases as asample_cases, sample_cases as sample_cases
from evenhand.jobs.evaluation import Evaluation as Evaluation
from evenhand.jobs.found_causes import Cause as Cause, Causes as Causes
from evenhand.jobs.grade.asking import classify_topics_mentioned as classify_topics_mentioned
from evenhand.jobs.grade.cohort import (
    Grades as Grades,
    alist_conversations as alist_conversations,
    list_conversations as list_conversations,
)
from evenhand.jobs.grade.forgetting import (
    aforget_conversation as aforget_conversation,
    forget_conversation as forget_conversation,
)
from evenhand.jobs.grade.grades import Grade as Grade
from evenhand.jobs.grade.history import (
    aload_conversation as aload_conversation,
    load_conversation as load_conversation,
)
from evenhand.jobs.grade.job import agrade_file as agrade_file, grade_file as grade_file
from evenhand.jobs.grade.tracking import Conversation as Conversation
from evenhand.jobs.history.job import aload_history as aload_history, load_history as load_history
from evenhand.jobs.history.result import History as History
from evenhand.jobs.labels.samples import (
    asample_outputs as asample_outputs,
    asample_pairs as asample_pairs,
    sample_outputs as sample_outputs,
    sample_pairs as sample_pairs,
)
from evenhand.jobs.optimize.copro import COPROOptimizer as COPROOptimizer
from evenhand.jobs.optimize.decorator import Optimizable as Optimizable, optimize as optimize
from evenhand.jobs.optimize.genetic import GeneticOptimizer as GeneticOptimizer
from evenhand.jobs.optimize.gepa import GEPAOptimizer as GEPAOptimizer
from evenhand.jobs.optimize.mipro import MIPROOptimizer as MIPROOptimizer
from evenhand.jobs.optimize.optimizer import Optimizer as Optimizer, Workload as Workload
from evenhand.jobs.optimize.result import Optimization as Optimization
from evenhand.jobs.optimize.search import Search as Search
from evenhand.jobs.optimize.simba import SIMBAOptimizer as SIMBAOptimizer
from evenhand.jobs.optimize.steps import step as step
from evenhand.jobs.optimize.trace import tool as tool
from evenhand.jobs.portable_runs import (
    aexport_run as aexport_run,
    aimport_runs as aimport_runs,
    export_run as export_run,
    import_runs as import_runs,
)
from evenhand.jobs.rank.job import arank_models as arank_models, rank_models as rank_models
from evenhand.jobs.rank.pipeline import (
    GraderResult as GraderResult,
    analyze_and_rank_models as analyze_and_rank_models,
    evaluate_task as evaluate_task,
    prepare_comparison_data as prepare_comparison_data,
    run_pairwise_evaluation as run_pairwise_evaluation,
)
from evenhand.jobs.rank.result import PairwiseAnalysisResult as PairwiseAnalysisResult
from evenhand.jobs.rank.votes import arank_votes as arank_votes, rank_votes as rank_votes
from evenhand.jobs.score.job import ascore_file as ascore_file, score_file as score_file
from evenhand.jobs.score.result import Scores as Scores
from evenhand.jobs.stored_runs import StoredRun as StoredRun, aload_run as aload_run, load_run as load_run
from evenhand.jobs.suite.job import arun_suite as arun_suite, run_suite as run_suite
from evenhand.jobs.targets.functions.folders import PythonTarget as PythonTarget
from evenhand.jobs.targets.models import ModelTarget as ModelTarget
from evenhand.jobs.targets.services.description import HttpTarget as HttpTarget
from evenhand.jobs.training.best import Best as Best, abest_of as abest_of, best_of as best_of
from evenhand.jobs.training.rewards import areward_function as areward_function, reward_function as reward_function
from evenhand.jobs.trust.align.job import aalign_judge as aalign_judge, align_judge as align_judge
from evenhand.jobs.trust.align.result import Alignment as Alignment
from evenhand.jobs.trust.audit.item_results import ChecklistAudit as ChecklistAudit
from evenhand.jobs.trust.audit.items import aaudit_checklist as aaudit_checklist, audit_checklist as audit_checklist
from evenhand.jobs.trust.audit.job import aaudit_judges as aaudit_judges, audit_judges as audit_judges
from evenhand.jobs.trust.audit.result import Audit as Audit
from evenhand.jobs.trust.probe.job import aprobe_judge as aprobe_judge, probe_judge as probe_judge
from evenhand.jobs.trust.probe.result import Probing as Probing
from evenhand.judging.checklists.checklist import Checklist as Checklist
from evenhand.judging.checklists.tally import coverage_score as coverage_score
from evenhand.judging.judges.base import Judge as Judge
from evenhand.judging.judges.model import (
    AnthropicJudge as AnthropicJudge,
    DecisionJudge as DecisionJudge,
    GeminiJudge as GeminiJudge,
    LocalJudge as LocalJudge,
    ModelJudge as ModelJudge,
    OpenAIChatModel as OpenAIChatModel,
    OpenAIJudge as OpenAIJudge,
)
from evenhand.judging.judges.registry import (
    CascadeJudge as CascadeJudge,
    ConsensusJudge as ConsensusJudge,
    load_judge as load_judge,
)
from evenhand.judging.judges.shortcuts import (
    apairwise as apairwise,
    ascore as ascore,
    pairwise as pairwise,
    score as score,
)
from evenhand.judging.metrics.base import JudgedMetric as JudgedMetric, Metric as Metric
from evenhand.judging.metrics.classifier import Classifier as Classifier
from evenhand.judging.metrics.computed import FunctionMetric as FunctionMetric
from evenhand.judging.metrics.registry import get_metric as get_metric
from evenhand.judging.metrics.rubric import Rubric as Rubric, ScaleMetric as ScaleMetric
from evenhand.judging.metrics.tools import ToolCorrectness as ToolCorrectness
from evenhand.judging.results.pairs import Comparison as Comparison, Winner as Winner
from evenhand.judging.results.scores import Result as Result, Score as Score, ScoredCase as ScoredCase
from evenhand.llm.gateway import Model as Model, Run as Run, run as run
from evenhand.llm.gateway.estimate import Estimate as Estimate
