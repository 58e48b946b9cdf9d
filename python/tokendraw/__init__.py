"""Exact, fast token sampling for language models.

The adapters are modules of their own, so that importing this one needs only NumPy:
`tokendraw.transformers`, `tokendraw.llama_cpp` and `tokendraw.vllm`.
"""

from tokendraw._batch import Batch
from tokendraw._core import VERSION as __version__
from tokendraw._core import Error
from tokendraw._head import Head, HeadInfo
from tokendraw._kept import KeptSets
from tokendraw._plan import Plan, Workload
from tokendraw._results import Candidates, Draw, Draws, Rewind, RowError, Status
from tokendraw._sampler import Sampler
from tokendraw._score import Scores, score
from tokendraw._speculation import Proposal, Verdict, Verdicts
from tokendraw._vocabulary import Vocabulary
from tokendraw._watermark import Detection, detect

__all__ = [
    "Batch",
    "Candidates",
    "Detection",
    "Draw",
    "Draws",
    "Error",
    "Head",
    "HeadInfo",
    "KeptSets",
    "Plan",
    "Proposal",
    "Rewind",
    "RowError",
    "Sampler",
    "Scores",
    "Status",
    "Verdict",
    "Verdicts",
    "Vocabulary",
    "Workload",
    "__version__",
    "detect",
    "score",
]
