"""What rules may use of the analysis: its values, events and queries. A name is added here when a rule needs it."""

from memlint.analysis import hints
from memlint.analysis.context import Context, Frame, Grad, Loop, Repetition, Root, Site
from memlint.analysis.events import Backward, Call, Insert, Insertion, Touch
from memlint.analysis.facts import extents, retention
from memlint.analysis.facts.device_uses import use_on_device
from memlint.analysis.facts.devices import Device, destination, device_named
from memlint.analysis.facts.escapes import open_inputs, reach
from memlint.analysis.facts.forwards import is_grad_surely_on, is_left_to_caller, returns_graph_to_caller
from memlint.analysis.facts.holders import Release, cells_in_reach, is_model, models_in, releases_of, value_before
from memlint.analysis.facts.kept_graphs import KeptGraph, Setting
from memlint.analysis.facts.liveness import graph_of
from memlint.analysis.facts.loops import (
    LoopKind,
    callee_text,
    draws_batches,
    has_few_passes,
    has_stride,
    is_called_each_step,
    is_in_last_pass,
    is_named_evaluation,
    is_over_loader,
    repeating,
    training_flag,
    varies_with,
    written_loops,
)
from memlint.analysis.facts.open_questions import is_argument
from memlint.analysis.facts.optimizers import is_built_in_view
from memlint.analysis.facts.ranks import has_one_rank
from memlint.analysis.facts.replay import ReplayBuffers
from memlint.analysis.facts.resets import is_ever_reset
from memlint.analysis.facts.retention import Accumulation, Retention
from memlint.analysis.facts.roles import is_frozen, possible_forwards
from memlint.analysis.facts.weights import has_nothing_to_train, is_convolutional, is_perceptron, is_tiny
from memlint.analysis.index.records import FileRecord
from memlint.analysis.module import Module
from memlint.analysis.ops import Op
from memlint.analysis.path_conditions import consequences, contradict
from memlint.analysis.proof.assumptions import Assumption
from memlint.analysis.proof.program import is_in_unread_code
from memlint.analysis.syntax import is_literal, texts_in, words_in
from memlint.analysis.values import (
    Carried,
    Cell,
    Choice,
    Closure,
    Comparison,
    Constant,
    Container,
    Instance,
    Item,
    Link,
    Partial,
    Reference,
    Value,
    Write,
    all_inputs,
    birth,
    given_name,
    identities,
    identity,
    key_name,
    literal,
    nearby,
    options,
    owners,
    plain,
    upstream,
)
from memlint.models import operations, torch_names
from memlint.models.operations import Effect
from memlint.models.schema import Kind, Tag
from memlint.source import nodes
from memlint.source.comments import COMMENT_OR_STRING

__all__ = [
    "COMMENT_OR_STRING",
    "Accumulation",
    "Assumption",
    "Backward",
    "Call",
    "Carried",
    "Cell",
    "Choice",
    "Closure",
    "Comparison",
    "Constant",
    "Container",
    "Context",
    "Device",
    "Effect",
    "FileRecord",
    "Frame",
    "Grad",
    "Insert",
    "Insertion",
    "Instance",
    "Item",
    "KeptGraph",
    "Kind",
    "Link",
    "Loop",
    "LoopKind",
    "Module",
    "Op",
    "Partial",
    "Reference",
    "Release",
    "Repetition",
    "ReplayBuffers",
    "Retention",
    "Root",
    "Setting",
    "Site",
    "Tag",
    "Touch",
    "Value",
    "Write",
    "all_inputs",
    "birth",
    "callee_text",
    "cells_in_reach",
    "consequences",
    "contradict",
    "destination",
    "device_named",
    "draws_batches",
    "extents",
    "given_name",
    "graph_of",
    "has_few_passes",
    "has_nothing_to_train",
    "has_one_rank",
    "has_stride",
    "hints",
    "identities",
    "identity",
    "is_argument",
    "is_built_in_view",
    "is_called_each_step",
    "is_convolutional",
    "is_ever_reset",
    "is_frozen",
    "is_grad_surely_on",
    "is_in_last_pass",
    "is_in_unread_code",
    "is_left_to_caller",
    "is_literal",
    "is_model",
    "is_named_evaluation",
    "is_over_loader",
    "is_perceptron",
    "is_tiny",
    "key_name",
    "literal",
    "models_in",
    "nearby",
    "nodes",
    "open_inputs",
    "operations",
    "options",
    "owners",
    "plain",
    "possible_forwards",
    "reach",
    "releases_of",
    "repeating",
    "retention",
    "returns_graph_to_caller",
    "texts_in",
    "torch_names",
    "training_flag",
    "upstream",
    "use_on_device",
    "value_before",
    "varies_with",
    "words_in",
    "written_loops",
]
