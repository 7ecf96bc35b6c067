"""Every name that `evenhand` exports. `as` tells type checkers that it is meant for export."""

from evenhand.aligning.job import aalign_judge as aalign_judge, align_judge as align_judge
from evenhand.aligning.result import Alignment as Alignment
from evenhand.audit.item_results import ChecklistAudit as ChecklistAudit
from evenhand.audit.items import aaudit_checklist as aaudit_checklist, audit_checklist as audit_checklist
from evenhand.audit.job import aaudit_judges as aaudit_judges, audit_judges as audit_judges
from evenhand.audit.results import Audit as Audit
from evenhand.checklists.checklist import Checklist as Checklist
from evenhand.checklists.tally import coverage_score as coverage_score
from evenhand.comparing.job import acompare_targets as acompare_targets, compare_targets as compare_targets
from evenhand.comparing.result import TargetComparison as TargetComparison
from evenhand.conversation.asking import classify_topics_mentioned as classify_topics_mentioned
from evenhand.conversation.cohort import Grades as Grades, list_conversations as list_conversations
from evenhand.conversation.grades import Grade as Grade
from evenhand.conversation.history import (
    forget_conversation as forget_conversation,
    load_conversation as load_conversation,
)
from evenhand.conversation.job import agrade_file as agrade_file, grade_file as grade_file
from evenhand.conversation.tracking import Conversation as Conversation
from evenhand.core.calls import Message as Message
from evenhand.core.errors import (
    EvenhandError as EvenhandError,
    EvenhandWarning as EvenhandWarning,
    InputError as InputError,
    JudgeError as JudgeError,
    SettingsError as SettingsError,
    StoreError as StoreError,
)
from evenhand.gateway import run as run
from evenhand.judges.base import Judge as Judge
from evenhand.judges.model import (
    AnthropicJudge as AnthropicJudge,
    GeminiJudge as GeminiJudge,
    LocalJudge as LocalJudge,
    OpenAIChatModel as OpenAIChatModel,
    OpenAIJudge as OpenAIJudge,
)
from evenhand.judges.names import (
    CascadeJudge as CascadeJudge,
    ConsensusJudge as ConsensusJudge,
    load_judge as load_judge,
)
from evenhand.judges.shortcuts import apairwise as apairwise, ascore as ascore, pairwise as pairwise, score as score
from evenhand.labels.sampling import sample_outputs as sample_outputs, sample_pairs as sample_pairs
from evenhand.metrics.classifier import Classifier as Classifier
from evenhand.metrics.registry import get_metric as get_metric
from evenhand.metrics.rubric import Rubric as Rubric
from evenhand.probing.job import aprobe_judge as aprobe_judge, probe_judge as probe_judge
from evenhand.probing.result import Probing as Probing
from evenhand.ranking.pipeline import (
    GraderResult as GraderResult,
    analyze_and_rank_models as analyze_and_rank_models,
    evaluate_task as evaluate_task,
    prepare_comparison_data as prepare_comparison_data,
    run_pairwise_evaluation as run_pairwise_evaluation,
)
from evenhand.ranking.result import PairwiseAnalysisResult as PairwiseAnalysisResult
from evenhand.ranking.tournament import arank_models as arank_models, rank_models as rank_models
from evenhand.ranking.votes import rank_votes as rank_votes
from evenhand.report.stored import StoredRun as StoredRun, load_run as load_run
from evenhand.results.pairs import Comparison as Comparison, Winner as Winner
from evenhand.results.scores import Result as Result
from evenhand.scoring.job import ascore_file as ascore_file, score_file as score_file
from evenhand.scoring.scores import Scores as Scores
from evenhand.targets.models import ModelTarget as ModelTarget
from evenhand.training.best import Best as Best, abest_of as abest_of, best_of as best_of
from evenhand.training.rewards import areward_function as areward_function, reward_function as reward_function
from evenhand.tuning.copro import COPROOptimizer as COPROOptimizer
from evenhand.tuning.decorator import Optimizable as Optimizable, optimize as optimize
from evenhand.tuning.genetic import GeneticOptimizer as GeneticOptimizer
from evenhand.tuning.gepa import GEPAOptimizer as GEPAOptimizer
from evenhand.tuning.mipro import MIPROOptimizer as MIPROOptimizer
from evenhand.tuning.result import Optimization as Optimization
from evenhand.tuning.simba import SIMBAOptimizer as SIMBAOptimizer
from evenhand.tuning.steps import step as step
from evenhand.tuning.trace import tool as tool
